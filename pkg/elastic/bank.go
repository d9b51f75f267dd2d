// Package elastic keeps a CPU limit as an average. A container runs at its
// ceiling while its bank holds credit, and while the node has room. The package
// does no I/O: it is given readings, and says when it needs the next.
package elastic

import "time"

const (
	// shortestRun is the least time at the ceiling that a bank must cover. It
	// bounds how often a counter is read.
	shortestRun = 100 * time.Millisecond
	// shortestRest bounds it while a bank refills, when lateness costs nothing.
	shortestRest = time.Second
)

// Terms are a container's elastic settings.
type Terms struct {
	Base, Ceiling         float64 // CPUs
	Credit, StartupCredit time.Duration
	Unlimited             bool // credit never runs out
}

func times(d time.Duration, factor float64) time.Duration {
	const most = 1 << 60 // sums of a few cannot overflow
	return time.Duration(min(float64(d)*factor, most))
}

func (t Terms) full() time.Duration  { return times(t.Credit, t.Base) }
func (t Terms) least() time.Duration { return times(shortestRun, t.Ceiling-t.Base) }

// refilled is the level at which an empty bank opens again.
func (t Terms) refilled() time.Duration { return max(t.full()/2, t.least()) }

// Lasts returns how long the given CPU time lasts at the ceiling.
func (t Terms) Lasts(credit time.Duration) time.Duration {
	return times(credit, 1/(t.Ceiling-t.Base))
}

// Reading is a usage counter at one moment.
type Reading struct {
	At    time.Time     `json:"at"`
	Usage time.Duration `json:"usage"`
}

// Bank is a container's credit, as CPU time. It is stored.
type Bank struct {
	Last        Reading       `json:"last"`
	Level       time.Duration `json:"level"` // negative in debt
	Startup     time.Duration `json:"startup,omitempty"`
	StartupEnds time.Time     `json:"startupEnds,omitzero"`
	// Empty holds the container at its base until the bank is half full.
	Empty bool `json:"empty,omitempty"`
	// Withheld holds it there because the node is busy.
	Withheld bool `json:"withheld,omitempty"`
}

// Open returns a full bank, with start-up credit if the container is starting.
func Open(t Terms, now Reading, starting bool) *Bank {
	b := &Bank{Last: now, Level: t.full()}
	if starting && t.StartupCredit > 0 {
		b.Startup, b.StartupEnds = times(t.StartupCredit, t.Base), now.At.Add(t.StartupCredit)
	}
	b.Settle(t, now)
	return b
}

// Settle charges the use since the last reading, and credits the base.
func (b *Bank) Settle(t Terms, now Reading) {
	excess := max(now.Usage-b.Last.Usage, 0) - times(max(now.At.Sub(b.Last.At), 0), t.Base)
	if b.Startup > 0 && excess > 0 {
		inTime := times(max(b.StartupEnds.Sub(b.Last.At), 0), t.Ceiling-t.Base)
		spent := min(excess, b.Startup, inTime)
		b.Startup, excess = b.Startup-spent, excess-spent
	}
	if !t.Unlimited {
		b.Level = min(max(b.Level-excess, -t.full()), t.full())
	}
	if !now.At.Before(b.StartupEnds) {
		b.Startup = 0
	}
	b.Last = now
	switch {
	case t.Unlimited:
		b.Empty = false
	case b.Empty:
		b.Empty = b.Level < t.refilled()
	default:
		b.Empty = b.Level+b.Startup < t.least()
	}
}

// Due returns when the counter must next be read: the first moment at which the
// bank could have run out, or be refilled. It is zero for never.
func (b *Bank) Due(t Terms) time.Time {
	switch {
	case t.Unlimited, b.Empty && t.refilled() > t.full():
		return time.Time{}
	case b.Empty:
		return b.Last.At.Add(max(times(t.refilled()-b.Level, 1/t.Base), shortestRest))
	}
	due := b.Last.At.Add(t.Lasts(b.Level + b.Startup))
	if b.Startup > 0 && b.StartupEnds.Before(due) {
		// Past its end, only the bank proper is left to draw on.
		if alone := b.Last.At.Add(t.Lasts(b.Level)); alone.After(b.StartupEnds) {
			return alone
		}
		return b.StartupEnds
	}
	return due
}

// AtBase reports whether the container is held at its base quota.
func (b *Bank) AtBase() bool { return b.Empty || b.Withheld }
