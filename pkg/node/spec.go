package node

import (
	"math"
	"strconv"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/record"
)

// burstKey carries burst in a spec's unified map. NRI has no field for it, and
// on cgroup v1 any unified key stops the container from starting.
const burstKey = "cpu.max.burst"

// overlay returns spec with the values that r gives. Zero and empty mean "not
// given" to every layer below us.
func overlay(spec record.Spec, r *api.LinuxResources) record.Spec {
	cpu, next := r.GetCpu(), spec.Bandwidth
	if quota := cpu.GetQuota().GetValue(); quota != 0 {
		next.Quota = max(quota, cgroup.Unlimited)
	}
	if period := cpu.GetPeriod().GetValue(); period != 0 {
		next.Period = int64(period)
	}
	if next.Valid() {
		spec.Bandwidth = next
	}
	if shares := cpu.GetShares().GetValue(); shares != 0 {
		spec.Shares = shares
	}
	if burst, err := strconv.ParseUint(r.GetUnified()[burstKey], 10, 63); err == nil {
		spec.Burst = int64(burst)
	}
	if cpus, _ := cpuset.Parse(cpu.GetCpus()); !cpus.Empty() {
		spec.CPUs = cpus
	}
	if mems, _ := cpuset.Parse(cpu.GetMems()); !mems.Empty() {
		spec.Mems = mems
	}
	return spec
}

func specOf(r *api.LinuxResources) record.Spec {
	return overlay(record.Spec{Values: cgroup.Values{Bandwidth: cgroup.None()}}, r)
}

// resourcesOf returns the given fields as NRI has them. Period always goes with
// quota: without it crun assumes its own, and does not tell systemd.
func resourcesOf(v cgroup.Values, fields cgroup.Fields) *api.LinuxResources {
	r := &api.LinuxResources{Cpu: &api.LinuxCPU{}}
	if fields.Has(cgroup.Quota) {
		r.Cpu.Quota, r.Cpu.Period = api.Int64(v.Quota), api.UInt64(uint64(v.Period))
	}
	if fields.Has(cgroup.Burst) {
		r.Unified = map[string]string{burstKey: v.Text(cgroup.Burst)}
	}
	if fields.Has(cgroup.CPUs) {
		r.Cpu.Cpus = v.CPUs.String()
	}
	if fields.Has(cgroup.Mems) {
		r.Cpu.Mems = v.Mems.String()
	}
	return r
}

// spelledOut fills in an empty cpuset. Neither a spec nor a cgroup with tasks
// can go back to having none, so the full list stands for it.
func (p *pod) spelledOut(v cgroup.Values) cgroup.Values {
	if v.CPUs.Empty() {
		v.CPUs = p.allowedCPUs
	}
	if v.Mems.Empty() {
		v.Mems = p.allowedMems
	}
	return v
}

// marks returns the fields in which the runtime's stored spec holds a value of
// ours. The runtime and systemd replay those, so they are watched until it is put right.
func (c *container) marks() cgroup.Fields {
	if !c.live() {
		return 0
	}
	original := c.pod.spelledOut(c.Original.Values)
	return c.pod.spelledOut(c.Seen.Values).Differs(original) | c.pod.spelledOut(c.Sent.Values).Differs(original)
}

// carried returns what the spec, which would otherwise be next, is to hold under
// a pod with the given quota, and the fields to reply with for that.
func (n *Node) carried(c *container, next record.Spec, pod cgroup.Bandwidth) (record.Spec, cgroup.Fields) {
	if c.legacyGPU {
		return next, 0 // what the spec never held needs no update to take back
	}
	p, want := c.pod, c.static
	if n.cgroupV1() {
		want.Burst = next.Burst
	}
	if want.Limited() && want.Bandwidth != c.Original.Bandwidth {
		want.Bandwidth = want.AtMost(n.Cgroups.Bound(p.Cgroup, pod)) // the pod's raise may have been refused
		want.Burst = min(want.Burst, want.Quota)
	}
	want = p.spelledOut(want)
	fields := want.Differs(p.spelledOut(next.Values))
	if want.Burst != c.Seen.Burst {
		fields |= cgroup.Burst // it may not have been read back
	}
	next.Values = next.With(fields, want)
	return next, fields
}

// send records that the spec, which would otherwise be next, is to hold the
// static decision. It returns the fields to reply with, after the pod has been
// made ready for them.
func (n *Node) send(c *container, next record.Spec) cgroup.Fields {
	c.Sent = next
	spec, fields := n.carried(c, next, c.pod.Held)
	if fields == 0 {
		return 0
	}
	before := *c.Container
	if c.Sent = spec; !c.updating {
		c.AtCreation, c.Seen = spec, spec
	}
	// A pod that is known to be unrecorded is only sent its originals.
	if c.pod.unrecorded == nil && n.save(c.pod) != nil {
		*c.Container = before
		return 0
	}
	return fields
}

// seeSpec takes the runtime's stored spec. A value in it that we did not put
// there is the kubelet's, from an update that we missed. It reports whether
// the container's limit has changed so.
//
// While away, a resize to the very quota that we had set shows only in the
// shares, if the request moved with it.
func (n *Node) seeSpec(c *container, r *api.LinuxResources, away bool) (resized bool) {
	// Before NRI 0.10 the unified map is not passed on.
	spec := overlay(record.Spec{Values: cgroup.Values{Bandwidth: cgroup.None(), Burst: c.Seen.Burst}}, r)
	is := func(known record.Spec) bool {
		return spec.Same(known.Bandwidth) && (!away || spec.Shares == known.Shares || !c.requestFollows(spec))
	}
	_, burstShown := r.GetUnified()[burstKey]
	if !burstShown && is(c.Sent) && spec.CPUs == c.Sent.CPUs {
		spec.Burst = c.Sent.Burst
	}
	before := c.Original
	forgotten := n.runtime.forgetful() && is(c.AtCreation) && !is(c.Seen) && !is(c.Sent) && n.keptUpdate(c, spec)
	if !is(c.Sent) && !is(c.Seen) && !forgotten {
		c.Original.Bandwidth, c.Original.Shares = spec.Bandwidth, spec.Shares
	} else if spec.Shares != c.Seen.Shares && spec.Shares != c.Sent.Shares && !forgotten {
		c.Original.Shares = spec.Shares
	}
	unknown := spec.Differs(c.Sent.Values) & spec.Differs(c.Seen.Values) & (cgroup.CPUs | cgroup.Mems)
	if n.runtime.forgetful() {
		unknown &= spec.Differs(c.AtCreation.Values)
	}
	c.Original.Values = c.Original.With(unknown, spec.Values)
	// An update that is still on its way may yet put Sent there.
	if spec.Values == c.Sent.Values || spec.Values != c.Seen.Values || c.Sent == c.Seen {
		c.Sent = spec
	}
	c.Seen = spec
	if resized = !before.Same(c.Original.Bandwidth); resized {
		n.observe(c.pod)
		c.pod.resized(before.Bandwidth, c.Original.Bandwidth)
	}
	return resized
}

// requestFollows reports whether spec's request is to its quota as the original
// request is to the original limit, or equals it. Other plugins move shares too,
// and must not make our quota look like the kubelet's.
func (c *container) requestFollows(spec record.Spec) bool {
	if !c.Original.Limited() || !spec.Limited() {
		return false
	}
	near := func(shares float64) bool { return math.Abs(float64(spec.Shares)-shares) <= 1+shares/100 }
	return near(1024*spec.Bandwidth.CPUs()) || near(float64(c.Original.Shares)*spec.Bandwidth.CPUs()/c.Original.Bandwidth.CPUs())
}

// keptUpdate reports whether the kernel still holds an update that the runtime's
// spec has lost, as opposed to a resize back to the first value.
func (n *Node) keptUpdate(c *container, spec record.Spec) bool {
	kernel, err := n.Cgroups.Read(c.Cgroup, cgroup.Quota)
	return err == nil && (!c.Cgroup.Holds(kernel.Bandwidth, spec.Bandwidth) || c.Cgroup.Holds(kernel.Bandwidth, c.Held))
}

// adopt finds the originals of a container that we have no record of.
func (n *Node) adopt(c *container) {
	n.counters.Adopted++
	if n.runtime.forgetful() {
		if kernel, err := n.Cgroups.Read(c.Cgroup, cgroup.Quota|cgroup.Burst); err == nil {
			if !c.Cgroup.Holds(kernel.Bandwidth, c.Original.Bandwidth) {
				c.Original.Bandwidth = kernel.Bandwidth
			}
			c.Original.Burst = min(c.Original.Burst, kernel.Burst)
		}
		if kernel, err := n.Cgroups.Read(c.Cgroup, cgroup.CPUs); err == nil && !c.Original.CPUs.Empty() {
			c.Original.CPUs = kernel.CPUs
		}
	}
	// The full list is what `disable` leaves in place of none.
	if n.allowedCPUs.Within(c.Original.CPUs) {
		c.Original.CPUs = cpuset.Set{}
	}
}
