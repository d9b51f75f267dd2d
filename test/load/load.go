// Package load makes open-loop load, and sums up the latencies that it meets.
package load

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Arrivals returns when requests arrive in a window, as a Poisson process with
// rate a second. The count is fixed, so every seed asks for the same work.
func Arrivals(seed uint64, rate float64, window time.Duration) []time.Duration {
	random := rand.New(rand.NewPCG(seed, 0))
	arrivals := make([]time.Duration, int(math.Ceil(rate*window.Seconds())))
	for i := range arrivals {
		arrivals[i] = time.Duration(random.Int64N(int64(window)))
	}
	slices.Sort(arrivals)
	return arrivals
}

// Percentile is the least value that p percent of the values do not exceed.
func Percentile(values []float64, p float64) float64 {
	rank := int(math.Ceil(p * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// Millis is a duration in milliseconds.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
