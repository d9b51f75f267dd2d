package batch

import "time"

const (
	// smoothing is the span of the mean that the budget follows.
	smoothing = 2 * time.Second
	// stepEvery is the least time between two changes, but for a load step.
	stepEvery = time.Second - Interval/2
)

// The least amounts below are for small nodes, where the chance in a steady
// service's arrivals is a large share of the node: at 200 requests of 2 ms a
// second, one standard deviation is 57m over a sample and 20m over the mean.

// floor keeps batch work alive: it may hold locks, and must answer probes.
func floor(capacity int64) int64 { return max(capacity/50, 100) }

// deadBand is how far the mean may stray before the budget follows.
func deadBand(capacity int64) int64 { return max(capacity/50, 100) }

// loadStep is how far one sample must fall short to be believed at once.
func loadStep(capacity int64) int64 { return max(capacity/20, 250) }

// growth is the most that the budget grows in one step.
func growth(capacity int64) int64 { return capacity / 10 }

// budget follows what is left for batch work: down at once, up in steps.
type budget struct {
	millis   int64 // 0 until the first reading
	changed  time.Time
	settling bool // millis came from one sample or is a step on the way
	recent   []reading
}

type reading struct {
	time time.Time
	left int64
}

func (b *budget) follow(now time.Time, left, capacity int64) {
	left = max(left, floor(capacity))
	short := b.millis - left
	// A load step seldom begins with a sample, so the next one shows the rest of it.
	trusted := left == floor(capacity) || len(b.recent) == 1
	if b.millis == 0 || short > loadStep(capacity) || trusted && short > deadBand(capacity) {
		*b = budget{millis: left, changed: now, settling: true, recent: append(b.recent[:0], reading{now, left})}
		return
	}
	b.recent = append(b.recent, reading{now, left})
	for now.Sub(b.recent[0].time) >= smoothing {
		b.recent = b.recent[1:]
	}
	if now.Sub(b.changed) < stepEvery {
		return
	}
	var mean int64
	for _, r := range b.recent {
		mean += r.left
	}
	mean /= int64(len(b.recent))
	if b.settling || max(mean-b.millis, b.millis-mean) > deadBand(capacity) {
		next := min(mean, b.millis+growth(capacity))
		// One more change after the last large one takes the budget from the
		// edge of the dead band to its middle.
		b.settling = max(next-b.millis, b.millis-next) > deadBand(capacity)
		b.millis, b.changed = next, now
	}
}
