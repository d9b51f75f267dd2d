package main

import (
	"context"
	"fmt"
	"io"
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

// surroundAgent puts an empty plugin on either side of the agent, and probes around all three.
func (b *bench) surroundAgent(socket string) *chain {
	b.startEmpty(socket, "20")
	b.startEmpty(socket, "80")
	return b.newChain(socket, "10", "30", "70", "90")
}

const (
	addsP50  = "adds to a start, p50, ms"
	addsP99  = "adds to a start, p99, ms"
	emptyP99 = "empty plugin, p99, ms"
)

// recordStarts takes the agent's percentiles less those of the quicker empty
// plugin. The first in a chain often waits for a CPU, and would flatter the agent.
func (b *bench) recordStarts(name string, c *chain) {
	empty := func(p float64) float64 { return min(load.Percentile(c.gap(0), p), load.Percentile(c.gap(2), p)) }
	b.record(name, addsP50, load.Percentile(c.gap(1), 50)-empty(50))
	b.record(name, addsP99, load.Percentile(c.gap(1), 99)-empty(99))
	b.record(name, emptyP99, empty(99))
}
