package metrics

import (
	"maps"
	"strconv"
	"sync"
	"time"
)

// bounds are the histogram's buckets, in seconds. The last is NRI's default
// request timeout, past which the runtime drops the plugin.
func bounds() [buckets]float64 {
	return [...]float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 2}
}

const buckets = 10

type histogram struct {
	atMost [buckets]uint64
	count  uint64
	sum    time.Duration
}

// latency is a histogram for each NRI event.
type latency struct {
	mu     sync.Mutex
	events map[string]histogram
}

func (l *latency) observe(event string, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events == nil {
		l.events = map[string]histogram{}
	}
	h := l.events[event]
	h.count++
	h.sum += took
	for i, bound := range bounds() {
		if took.Seconds() <= bound {
			h.atMost[i]++
		}
	}
	l.events[event] = h
}

func (l *latency) write(p *page) {
	l.mu.Lock()
	events := maps.Clone(l.events)
	l.mu.Unlock()

	p.family("histogram", "handler_duration_seconds", "Time that the runtime waited for an NRI event.")
	for event, h := range sorted(events) {
		for i, bound := range bounds() {
			p.addPart("_bucket", float64(h.atMost[i]), "event", event, "le", strconv.FormatFloat(bound, 'f', -1, 64))
		}
		p.addPart("_bucket", float64(h.count), "event", event, "le", "+Inf")
		p.addPart("_sum", h.sum.Seconds(), "event", event)
		p.addPart("_count", float64(h.count), "event", event)
	}
}
