package placement

import (
	"slices"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
)

// grants hands out exclusive cores.
type grants struct {
	*placer
	demand int64      // the requests of those on the shared set
	held   cpuset.Set // for stopped containers, and for resized ones not yet served
	barred cpuset.Set // held, and treated as taken
	wanted cpuset.Set // by pools and literal lists
}

// placeExclusive serves those who can stay as they are, then those who had
// cores, then newcomers, then those who have been waiting.
func (p *placer) placeExclusive() {
	asking := p.asking(func(want *strategy.Cpuset) bool { return want.Exclusive })
	if len(asking) == 0 {
		return
	}
	g := grants{placer: p}
	for _, pool := range p.Pools {
		g.wanted = g.wanted.Union(pool)
	}
	for i := range p.in {
		c := &p.in[i]
		if c.Managed && !c.Stopped {
			g.demand += c.RequestMillis
		}
		if !c.Managed || c.Cpuset == nil {
			continue
		}
		if !c.Cpuset.CPUs.Within(g.wanted) {
			g.wanted = g.wanted.Union(c.Cpuset.CPUs)
		}
	}
	g.held = g.holds()
	var resized, fresh, waiting []int
	for _, i := range asking {
		switch previous := p.in[i].Previous; {
		case !g.eligible(i):
		case previous.Waiting:
			waiting = append(waiting, i)
		case !previous.Exclusive:
			fresh = append(fresh, i)
		case !g.stillServes(i) || !g.grant(i, previous.CPUs):
			resized = append(resized, i)
			g.held = g.held.Union(previous.CPUs)
		}
	}
	for _, i := range slices.Concat(resized, fresh) {
		g.allocate(i)
	}
	// Those that already run must not pounce on a restarting container's cores.
	if len(waiting) > 0 {
		g.barred = g.holds()
	}
	for _, i := range waiting {
		g.allocate(i)
	}
}

// holds returns the cores of the stopped containers that have lost none of them.
func (g *grants) holds() (cpus cpuset.Set) {
	for i := range g.in {
		c := &g.in[i]
		if c.Stopped && c.Managed && c.Cpuset != nil && c.Cpuset.Exclusive && c.Previous.Exclusive && c.Previous.CPUs.Within(g.Shared) {
			cpus = cpus.Union(c.Previous.CPUs)
		}
	}
	return cpus
}

func (g *grants) eligible(i int) bool {
	switch c := &g.in[i]; {
	case g.StaticPolicy:
		g.note(i, ReasonStaticPolicy, "the kubelet's static CPU policy owns exclusive CPUs, and gives them to Guaranteed pods that request whole CPUs; runs shared")
	case c.Batch:
		g.note(i, ReasonNoExclusive, "batch work gets no exclusive CPUs; runs shared")
	case c.RequestMillis <= 0:
		g.note(i, ReasonNoExclusive, "it requests no CPU, so it gets no exclusive CPUs; runs shared")
	default:
		return true
	}
	return false
}

// stillServes reports whether a container's previous CPUs are free whole cores
// that cover its request with less than a core to spare.
func (g *grants) stillServes(i int) bool {
	cpus := g.in[i].Previous.CPUs
	if from, _ := g.source(i); !cpus.Within(from) {
		return false
	}
	widest := 0
	for cpu := range cpus.All() {
		core := g.Topology.CoreOf(cpu).CPUs.Intersect(g.allowed)
		if !core.Within(cpus) {
			return false
		}
		widest = max(widest, core.Size())
	}
	spare := cpus.Size() - wholeCPUs(g.in[i].RequestMillis)
	return spare >= 0 && spare < widest
}

// sharedNeed is the CPUs that must stay shared if a container leaves them.
func (g *grants) sharedNeed(i int) int {
	return max(wholeCPUs(g.demand-g.in[i].RequestMillis), 1) + g.barred.Size()
}

func (g *grants) grant(i int, cpus cpuset.Set) bool {
	if g.Shared.Size()-cpus.Size() < g.sharedNeed(i) {
		return false
	}
	g.demand -= g.in[i].RequestMillis
	g.Shared, g.Exclusive = g.Shared.Minus(cpus), g.Exclusive.Union(cpus)
	g.out[i].Assignment = Assignment{CPUs: cpus, Exclusive: true}
	return true
}

func (g *grants) allocate(i int) {
	from, ok := g.source(i)
	if !ok {
		return
	}
	var own cpuset.Set
	if previous := g.in[i].Previous; previous.Exclusive {
		own = previous.CPUs
		g.held = g.held.Minus(own)
	}
	n := wholeCPUs(g.in[i].RequestMillis)
	from, g.out[i].Waiting = from.Minus(g.barred), true
	if g.Shared.Size()-n >= g.sharedNeed(i) {
		free := slices.DeleteFunc(g.coresIn(g.allowed), func(c topology.Core) bool { return !c.CPUs.Within(from) })
		if free.size() < n {
			g.note(i, ReasonNoExclusive, "it needs %d CPUs in whole cores, and %d are free; runs shared", n, free.size())
			return
		}
		// Where cores differ in width, the best choice may be a CPU too large.
		if g.grant(i, g.choose(free, n, own).cpus()) || g.grant(i, free.take(n, cpuset.Set{}).cpus()) {
			return
		}
	}
	g.note(i, ReasonNoExclusive, "whole cores for %d CPUs would leave fewer than the %d that must stay shared; runs shared", n, g.sharedNeed(i))
}

// choose spares, in this order: held cores, locality, and the cores that other
// containers asked for by name.
func (g *grants) choose(free cores, n int, own cpuset.Set) cores {
	if unheld := free.without(g.held); unheld.size() >= n {
		free = unheld
	}
	unwanted := free.without(g.wanted.Minus(own))
	for _, domain := range []level{byL3, byNUMA, byNode} {
		if unwanted.tightest(domain, n, own) != nil {
			return unwanted.pack(n, own)
		}
		if free.tightest(domain, n, own) != nil {
			break
		}
	}
	return free.pack(n, own)
}
