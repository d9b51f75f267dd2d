package node

import (
	"fmt"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/strategy"
)

// match brings the pod's settings up to the policy in force.
func (n *Node) match(p *pod) {
	for _, c := range p.containers {
		if c.policy == n.policy || c.facts.Name == "" {
			continue
		}
		c.policy, c.settings = n.policy, n.policy.Match(c.facts)
		if c.sandboxed() {
			c.settings = strategy.Settings{Notes: []strategy.Note{{Reason: reasonSandboxed, Text: fmt.Sprintf(
				"runtime handler %q is not known to run containers in the host's cgroups", c.handler)}}}
		}
	}
}

func (c *container) originalCPU() specs.LinuxCPU {
	return specs.LinuxCPU{Quota: new(c.Original.Quota), Period: new(uint64(c.Original.Period))}
}

// baseUnder returns the container's base quota under a decision.
func (c *container) baseUnder(d strategy.Decision) cgroup.Bandwidth {
	if d.CPU.Quota == nil {
		return c.Original.Bandwidth
	}
	return cgroup.Bandwidth{Quota: *d.CPU.Quota, Period: int64(*d.CPU.Period)}
}

// aim works out what the pod's cgroup and its containers' should hold. It looks
// at originals and settings only, never at what was written before.
func (n *Node) aim(p *pod) {
	p.want, p.sets = cgroup.Values{Bandwidth: p.Original}, 0
	for _, c := range p.containers {
		n.aimContainer(c)
	}
	if !p.Original.Limited() {
		return
	}
	if p.own && !p.some((*container).boundByPod) {
		n.raisePod(p)
	} else {
		p.clampContainers()
		for c := range p.live {
			// The runtime is about to write it, and on v1 would fail under a lower pod.
			if p.own && c.pending() && c.Sent.Limited() && c.Sent.Exceeds(p.want.Bandwidth) && p.Owned.Has(cgroup.Quota) {
				p.want.Bandwidth, p.sets = c.Sent.Up(p.want.Period), cgroup.Quota
			}
		}
	}
	if p.own && p.want.Limited() && !p.some((*container).lifted) {
		for c := range p.live {
			if c.sets.Has(cgroup.Burst) {
				p.want.Burst = min(p.want.Burst+c.want.Burst, p.want.Quota)
				p.sets |= cgroup.Burst
			}
		}
	}
}

func (n *Node) aimContainer(c *container) {
	c.static, c.sets, c.decision, c.notes = c.Original.Values, 0, strategy.Decision{}, nil
	if c.want = c.static; !c.live() || c.pod.unrecorded != nil {
		return
	}
	c.decision = c.settings.Decide(strategy.Facts{
		Original: c.originalCPU(), NodeCPUs: n.machine.Topology.Online.Size(), KernelBurst: n.kernelBurst,
		Exclusive: c.Placement.Exclusive, KubeletPinned: c.kubeletPinned(),
	})
	c.notes = slices.Concat(c.settings.Notes, c.decision.Notes, c.placed)
	if base := c.baseUnder(c.decision); !base.Same(c.Original.Bandwidth) {
		c.static.Bandwidth, c.sets = base, cgroup.Quota
	}
	if burst := c.decision.CPU.Burst; burst != nil {
		c.static.Burst, c.sets = int64(*burst), c.sets|cgroup.Burst
	}
	c.aimCpuset()

	c.want = c.static
	if e := c.decision.Elastic; e != nil {
		c.sets |= cgroup.Quota
		if n.imagined || !n.closed && (c.Bank == nil || !c.Bank.AtBase()) {
			c.want.Quota = e.Ceiling
		}
	}
	if !n.closed {
		c.suppress()
	}
	c.fitBurst()
}

// aimCpuset keeps the placement inside what the pod's cgroup and the kubelet allow.
func (c *container) aimCpuset() {
	if c.Placement.CPUs.Empty() {
		return
	}
	allowed := c.pod.spelledOut(c.Original.Values)
	cpus := c.Placement.CPUs.Intersect(allowed.CPUs).Intersect(c.pod.allowedCPUs)
	if cpus.Empty() {
		c.notes = append(c.notes, strategy.Note{Field: strategy.FieldCpuset, Reason: reasonOutsidePod, Text: fmt.Sprintf(
			"skipped: its pod may run on CPUs [%s] only, not on %s", allowed.CPUs, c.Placement.CPUs)})
		return
	}
	c.static.CPUs, c.sets = cpus, c.sets|cgroup.CPUs
	if mems := c.Placement.Mems.Intersect(allowed.Mems); !mems.Empty() {
		c.static.Mems, c.sets = mems, c.sets|cgroup.Mems
	}
}

// fitBurst lowers burst to a quota that has been lowered under it.
func (c *container) fitBurst() {
	for _, v := range []*cgroup.Values{&c.static, &c.want} {
		if v.Limited() && v.Burst > v.Quota {
			v.Burst, c.sets = v.Quota, c.sets|cgroup.Burst
		}
	}
}

// lifted reports whether the strategy frees the container from any quota.
func (c *container) lifted() bool {
	return c.decision.CPU.Quota != nil && *c.decision.CPU.Quota == cgroup.Unlimited
}

// raised reports whether the container has, or may get, a quota above its own.
func (c *container) raised() bool {
	return c.decision.Elastic != nil || c.static.Limited() && c.static.Exceeds(c.Original.Bandwidth)
}

// boundByPod reports whether the pod's quota is all that limits the container.
func (c *container) boundByPod() bool { return !c.static.Limited() && !c.lifted() }

// raisePod adds to the pod's quota what its containers were given above theirs.
func (n *Node) raisePod(p *pod) {
	period := p.Original.Period
	for c := range p.live {
		// A shorter period at the pod would throttle what a longer one lets through.
		if c.want.Limited() && c.want.Period != c.Original.Period {
			period = max(period, c.want.Period)
		}
	}
	want, floor, lifted := p.Original.Up(period), int64(0), false
	for c := range p.live {
		given := c.want.Bandwidth
		if c.pending() && c.Sent.Limited() && c.Sent.Exceeds(given) {
			given = c.Sent.Bandwidth // the runtime is about to write it
		}
		if c.lifted() || !given.Limited() {
			lifted = true
			continue
		}
		if given.Exceeds(c.Original.Bandwidth) {
			want.Quota = min(want.Quota+given.Up(period).Quota-c.Original.Up(period).Quota, cgroup.MaxQuota)
		}
		floor = max(floor, given.Up(period).Quota)
	}
	switch {
	case lifted && n.cgroupV1() && p.some((*container).raised):
		// To the kubelet every quota is higher than none, so in a resize it would
		// write the pod's first, and v1 would refuse it for good. This never binds.
		want.Quota = min(max(want.Quota, int64(2*n.cpuCount())*period), cgroup.MaxQuota)
	case lifted:
		want = cgroup.Bandwidth{Quota: cgroup.Unlimited, Period: p.Original.Period}
	}
	if want.Limited() && want != p.Original {
		// Rounding must not leave a container above its pod.
		if want.Quota = max(want.Quota, floor); n.cgroupV1() && p.Cgroup.Systemd() {
			want = want.Rounded()
		}
	}
	if p.want.Bandwidth = want; want != p.Original {
		p.sets |= cgroup.Quota
	}
	p.clampContainers()
}

// clampContainers holds the containers to what their pod has.
func (p *pod) clampContainers() {
	for c := range p.live {
		if !c.sets.Has(cgroup.Quota) || !c.want.Limited() || !c.want.Exceeds(p.want.Bandwidth) {
			continue
		}
		c.want.Bandwidth = c.want.AtMost(p.want.Bandwidth)
		if c.static.Limited() {
			c.static.Bandwidth = c.static.AtMost(p.want.Bandwidth)
		}
		c.fitBurst()
		why := "is all that limits one of its containers"
		switch {
		case !p.own:
			why = "is not its own"
		case !c.Original.Limited():
			why = "is the limit that it came with"
		}
		c.notes = append(c.notes, strategy.Note{Field: strategy.FieldQuota, Reason: reasonPodBound,
			Text: fmt.Sprintf("clamped to the pod's quota of %.3g CPUs, which %s", p.want.Bandwidth.CPUs(), why)})
	}
}

func (n *Node) cgroupV1() bool { return n.Cgroups != nil && n.Cgroups.Version == 1 }
