package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"github.com/sirupsen/logrus"

	"github.com/cputune/cputune/test/load"
)

// chain times plugins from outside. A runtime calls its plugins one after
// another by index, so the time between two probes is what the plugin between
// them took, with its transport and one probe's own round trip.
type chain struct {
	stubs []stub.Stub

	mu      sync.Mutex
	last    time.Time            // when a probe was last called
	between []map[string]float64 // ms, for each gap and container
}

// probe is a plugin that only notes the time.
type probe struct {
	*chain
	position int
}

// newChain connects a probe at each of these rising indices.
func (b *bench) newChain(socket string, indices ...string) *chain {
	logrus.SetOutput(io.Discard) // NRI's
	c := &chain{between: make([]map[string]float64, len(indices)-1)}
	c.reset()
	for i, index := range indices {
		s, err := stub.New(probe{c, i}, stub.WithPluginName(fmt.Sprint("probe", i)), stub.WithPluginIdx(index),
			stub.WithSocketPath(socket), stub.WithOnClose(func() {}))
		b.Must(err)
		b.Must(s.Start(context.Background()))
		c.stubs = append(c.stubs, s)
	}
	return c
}

func (c *chain) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.between {
		c.between[i] = map[string]float64{}
	}
}

// gap is the ms that each container since the last reset spent after the probe at position.
func (c *chain) gap(position int) (times []float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ms := range c.between[position] {
		times = append(times, ms)
	}
	return times
}

func (p probe) note(c *api.Container) error {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.position > 0 {
		p.between[p.position-1][c.Id] += load.Millis(now.Sub(p.last))
	}
	p.last = now
	return nil
}

func (p probe) CreateContainer(_ context.Context, _ *api.PodSandbox, c *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	return nil, nil, p.note(c)
}

func (p probe) PostCreateContainer(_ context.Context, _ *api.PodSandbox, c *api.Container) error {
	return p.note(c)
}

func (p probe) StartContainer(_ context.Context, _ *api.PodSandbox, c *api.Container) error {
	return p.note(c)
}

func (p probe) PostStartContainer(_ context.Context, _ *api.PodSandbox, c *api.Container) error {
	return p.note(c)
}

// surroundAgent puts an empty plugin on either side of the agent, and probes around
// each. A third goes first, as that place waits longest for a CPU.
func (b *bench) surroundAgent(socket string) *chain {
	for _, index := range []string{"10", "30", "70"} {
		b.startEmpty(socket, index)
	}
	return b.newChain(socket, "20", "40", "60", "80")
}

const (
	agentTimes = "every start in the agent, ms"
	emptyTimes = "every start in the empty plugins, ms"
)

func (b *bench) recordStarts(name string, c *chain) {
	b.record(name, agentTimes, c.gap(1)...)
	b.record(name, emptyTimes, slices.Concat(c.gap(0), c.gap(2))...)
}

// added is the agent's percentile less that of the empty plugins.
func (p *page) added(name string, percentile float64) float64 {
	return p.percentile(name, agentTimes, percentile) - p.percentile(name, emptyTimes, percentile)
}

func (p *page) percentile(name, measure string, percentile float64) float64 {
	if values := p.values(name, measure); len(values) > 0 {
		return load.Percentile(values, percentile)
	}
	return math.NaN()
}

func (p *page) startsTable(names []string) {
	var columns []column
	for _, at := range []float64{50, 90, 99} {
		columns = append(columns, column{fmt.Sprintf("added, p%v, ms", at), func(name string) string { return figure(p.added(name, at)) }})
	}
	p.table(names, append(columns,
		column{"empty plugin, p99, ms", func(name string) string { return figure(p.percentile(name, emptyTimes, 99)) }})...)
}
