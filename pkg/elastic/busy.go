package elastic

import "time"

const (
	// SampleEvery is how often the node's usage is sampled.
	SampleEvery = 2 * time.Second
	// window is how far back a container's average goes.
	window = 10 * time.Second
	// The node is calm again after calmSamples in a row below calmShare of the
	// threshold: 70% for 6 s, by default.
	calmShare   = 0.875
	calmSamples = 3
	// pressing is the share of its base above which a withheld container is
	// taken to want more. A throttled one measures a little under its quota.
	pressing = 0.9
)

// Gate follows the node's usage against `busyAbove`.
type Gate struct {
	Busy  bool
	Usage float64 // CPUs, over the last sample

	calm int
	over bool    // the last sample was above the threshold
	room float64 // CPUs left before the node stops being calm
}

// Sample takes the node's usage and the threshold, both in CPUs.
func (g *Gate) Sample(usage, threshold float64) {
	g.Usage, g.over, g.room = usage, usage > threshold, threshold*calmShare-usage
	if g.calm++; g.room <= 0 {
		g.calm = 0
	}
	g.Busy = g.over || g.Busy && g.calm < calmSamples
}

// Review withholds a container's ceiling or gives it back, after a Sample.
//
// Withholding calms the node, so calm alone would let the same containers back
// in to make it busy again. One that still presses against its base returns
// only if the node stays calm with its whole ceiling in use.
func (g *Gate) Review(b *Bank, t Terms, recent *Recent) {
	average := recent.average()
	switch extra := t.Ceiling - t.Base; {
	case !b.Withheld:
		b.Withheld = g.over && b.Startup == 0 && !b.Empty && average > t.Base
	case g.Busy || !recent.complete():
	case average < t.Base*pressing:
		b.Withheld = false
	case extra <= g.room:
		b.Withheld, g.room = false, g.room-extra
	}
}

// Recent is a container's readings over the last window, and one before it.
type Recent []Reading

// Add appends a reading. Readings are sparse while the node is calm, and one
// that is far older than the window says nothing about it.
func (r *Recent) Add(now Reading) {
	old := *r
	for len(old) > 1 && now.At.Sub(old[1].At) >= window || len(old) > 0 && now.At.Sub(old[0].At) > 2*window {
		old = old[1:]
	}
	*r = append(append((*r)[:0], old...), now)
}

func (r Recent) span() time.Duration {
	if len(r) == 0 {
		return 0
	}
	return r[len(r)-1].At.Sub(r[0].At)
}

func (r Recent) complete() bool { return r.span() >= window }

// average returns the usage in CPUs. Time without readings counts as idle.
func (r Recent) average() float64 {
	if len(r) == 0 {
		return 0
	}
	return float64(r[len(r)-1].Usage-r[0].Usage) / float64(max(r.span(), window))
}
