// Package batch holds best-effort containers to the CPU that services leave,
// and tells when they are starved. The Controller does no I/O: it is fed usage
// counters and says what should bind each container.
package batch

import (
	"cmp"
	"slices"
	"time"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
)

const (
	// Interval is how often to sample: a load step is wholly seen by the
	// second sample after it.
	Interval = 250 * time.Millisecond
	// restInterval serves while batch work uses no more than the floor, since
	// a load step could take nothing from it.
	restInterval = time.Second
	// slot is the span over which a container's use is judged. A throttled
	// container runs once a period, so a shorter one would be mostly noise.
	slot = time.Second - Interval/2
)

// Node is what batch work runs on.
type Node struct {
	Topology       *topology.Topology
	Shared         cpuset.Set
	Named          cpuset.Set // services are confined to these, so batch work gets them last
	CapacityMillis int64
	ReservedMillis int64
}

// Pod identifies a pod.
type Pod struct{ Namespace, Name, UID string }

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// Container is a live container with `batch: true`.
type Container struct {
	ID  string
	Pod Pod
	// Mixed says that its pod also has containers that are not batch work.
	Mixed         bool
	RequestMillis int64
	LimitMillis   int64      // before suppression; 0 for none
	CPUs          cpuset.Set // its placement; empty for the shared set
}

// Bound is what suppression puts on a container. A zero field is no bound.
type Bound struct {
	CPUs   cpuset.Set
	Millis int64
}

// Sample is usage counters at one moment, in µs.
type Sample struct {
	Time       time.Time
	Node       uint64
	Pods       uint64            // of all pods together; 0 if unknown
	Containers map[string]uint64 // by ID, without those that have no cgroup yet
}

// State is the controller's view, in millicores.
type State struct {
	Budget, Allowance, Usage, Request int64
	CPUs                              cpuset.Set // under `by: cpuset`
}

// member is a container and what is known of it.
type member struct {
	Container
	bound Bound
	// Millicore-seconds in the current slot.
	used, granted float64
	usage         int64 // in the last slot
	content       bool  // it left part of its quota unused then
}

// Controller is the state of a node's batch work. The zero value is ready.
type Controller struct {
	settings strategy.BatchSettings
	node     Node
	members  []*member // by ID
	budget   budget
	watch    watch

	last      Sample
	lastRates map[string]int64
	slotStart time.Time
	calm      time.Duration // how long batch work has used no more than the floor
}

// Update takes in the settings and the containers, and bounds any new one.
func (c *Controller) Update(settings strategy.BatchSettings, node Node, containers []Container) {
	if len(containers) == 0 || settings == (strategy.BatchSettings{}) {
		*c = Controller{watch: watch{restUntil: c.watch.restUntil}}
		return
	}
	members := make([]*member, len(containers))
	for i, container := range containers {
		m := c.member(container.ID)
		if m == nil {
			m, c.calm = &member{}, 0
		}
		if m.Container = container; m.CPUs.Empty() {
			m.CPUs = node.Shared
		}
		members[i] = m
	}
	slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(a.ID, b.ID) })
	if settings.Suppress == nil {
		c.budget = budget{}
	}
	c.settings, c.node, c.members = settings, node, members
	c.enforce()
}

// Active reports whether there is anything to sample.
func (c *Controller) Active() bool { return len(c.members) > 0 }

// Wait returns how long the next sample can wait.
func (c *Controller) Wait() time.Duration {
	if c.Active() && (c.calm < smoothing || c.lastRates == nil && !c.last.Time.IsZero()) {
		return Interval
	}
	return restInterval
}

// Idle reports whether the node uses so little, in millicores, that the
// containers' counters could change nothing. Skip may then stand for Sample.
func (c *Controller) Idle(nodeMillis int64) bool {
	if !c.Active() {
		return true
	}
	band := deadBand(c.node.CapacityMillis)
	// Batch work that is held to the floor uses little, but it is not idle.
	if c.calm < smoothing || nodeMillis >= band || 2*nodeMillis >= c.State().Allowance || c.watch.found != nil {
		return false
	}
	if c.settings.Suppress == nil {
		return true
	}
	left := max(c.left(0, nodeMillis), floor(c.node.CapacityMillis))
	return max(left-c.budget.millis, c.budget.millis-left) <= band
}

// Skip leaves a sample out. The next one only starts a new span, or it would
// average a change over all the time that was skipped.
func (c *Controller) Skip() { c.last, c.lastRates = Sample{}, nil }

// left returns what services and the system leave under `suppress.above`.
func (c *Controller) left(services, system int64) int64 {
	return share(c.node.CapacityMillis, c.settings.Suppress.Above) - services - max(system, c.node.ReservedMillis)
}

// Bound returns what should bind a container now.
func (c *Controller) Bound(id string) Bound {
	if m := c.member(id); m != nil {
		return m.bound
	}
	return Bound{}
}

func (c *Controller) member(id string) *member {
	i, found := slices.BinarySearchFunc(c.members, id, func(m *member, id string) int { return cmp.Compare(m.ID, id) })
	if !found {
		return nil
	}
	return c.members[i]
}

// Sample takes in the counters, and reports whether any Bound has changed.
func (c *Controller) Sample(s Sample) (changed bool) {
	last, span := c.last, s.Time.Sub(c.last.Time)
	if !c.Active() || span < Interval/2 {
		return false
	}
	if c.last = s; last.Time.IsZero() {
		for _, m := range c.members {
			m.used, m.granted = 0, 0
		}
		c.slotStart = s.Time
		return false
	}
	rate := func(now, before uint64) int64 { return int64(now-min(before, now)) * 1000 / span.Microseconds() }

	var batch int64
	rates, known := make(map[string]int64, len(c.members)), true
	for _, m := range c.members {
		m.granted += float64(m.bound.Millis) * span.Seconds()
		counter, ok := s.Containers[m.ID]
		if !ok {
			continue
		}
		millis := rate(counter, last.Containers[m.ID])
		if _, seen := last.Containers[m.ID]; !seen && millis > c.node.CapacityMillis {
			known = false // it ran long before it became batch work
			continue
		}
		rates[m.ID], batch = millis, batch+millis
		m.used += float64(millis) * span.Seconds()
	}
	// The last moments of a container that has gone would pass for a load step.
	for id, millis := range c.lastRates {
		if _, ok := rates[id]; !ok {
			batch += millis
		}
	}
	c.lastRates = rates

	before := c.budget.millis
	if c.settings.Suppress != nil && known {
		others := max(rate(s.Node, last.Node)-batch, 0)
		services := others
		if s.Pods > 0 && last.Pods > 0 {
			services = min(max(rate(s.Pods, last.Pods)-batch, 0), others)
		}
		c.budget.follow(s.Time, c.left(services, others-services), c.node.CapacityMillis)
	}
	if c.calm += span; batch > floor(c.node.CapacityMillis) || c.budget.millis > before {
		c.calm = 0
	}
	if s.Time.Sub(c.slotStart) >= slot {
		c.endSlot(s.Time)
	} else if c.budget.millis == before {
		return false
	}
	return c.enforce()
}

func (c *Controller) endSlot(now time.Time) {
	span := now.Sub(c.slotStart)
	for _, m := range c.members {
		m.usage = int64(m.used / span.Seconds())
		m.content = m.used < hungryAbove*m.granted
		m.used, m.granted = 0, 0
	}
	c.watch.observe(c, now, span)
	c.slotStart = now
}

func (c *Controller) enforce() (changed bool) {
	bounds := make([]Bound, len(c.members))
	switch suppress := c.settings.Suppress; {
	case suppress == nil:
	case suppress.By == strategy.ByQuota:
		for i, millis := range divide(c.members, c.budgetMillis()) {
			bounds[i].Millis = millis
		}
	default:
		cpus := chooseCores(c.node, c.members, c.budgetMillis())
		for i, m := range c.members {
			bounds[i].CPUs = m.CPUs.Intersect(cpus)
		}
	}
	for i, m := range c.members {
		changed = changed || m.bound != bounds[i]
		m.bound = bounds[i]
	}
	return changed
}

// budgetMillis is the floor until the node has been measured.
func (c *Controller) budgetMillis() int64 {
	return max(c.budget.millis, floor(c.node.CapacityMillis))
}

// State returns the budget and how it is used. The allowance is what binds the
// containers themselves, whatever the cgroups above them hold.
func (c *Controller) State() State {
	var s State
	var cpus cpuset.Set
	for _, m := range c.members {
		own := cmp.Or(m.bound.CPUs, m.CPUs)
		cpus, s.CPUs = cpus.Union(own), s.CPUs.Union(m.bound.CPUs)
		s.Allowance += min(m.ceiling(), 1000*int64(own.Size()), cmp.Or(m.bound.Millis, m.ceiling()))
		s.Usage += m.usage
		s.Request += m.request()
	}
	s.Allowance = min(s.Allowance, 1000*int64(cpus.Size()))
	if c.settings.Suppress != nil {
		s.Budget = c.budgetMillis()
	}
	return s
}

// ceiling is the most that the container could use if it were not suppressed.
func (m *member) ceiling() int64 {
	all := 1000 * int64(m.CPUs.Size())
	return min(all, cmp.Or(m.LimitMillis, all))
}

// request is never above the limit, nor so large that sums could overflow.
func (m *member) request() int64 {
	return min(m.RequestMillis, cmp.Or(m.LimitMillis, m.RequestMillis), 1000*cpuset.Limit)
}

func share(millis int64, percent strategy.Percent) int64 {
	return int64(float64(millis) * float64(percent) / 100)
}
