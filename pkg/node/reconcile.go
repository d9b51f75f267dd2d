package node

import (
	"slices"
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/strategy"
)

// A refused write is tried again, with the wait doubled each time. On v1 a
// removed cgroup counts as its pod's child for some milliseconds more, and until
// then the pod cannot be lowered: the first refusals there are no news.
const (
	firstRetry   = 10 * time.Millisecond
	quietRetries = 7
	mostRetries  = 12
)

// reconcile brings one pod's cgroups to what they should hold.
func (n *Node) reconcile(p *pod, why cause) {
	if !n.synced {
		return // its labels are not known yet, nor whether it was resized
	}
	if p.followUp != nil {
		p.followUp.Stop()
		p.followUp = nil
		n.flushChanges(p)
	}
	if why == causeRepair && p.policy != n.policy {
		why = n.policyCause // which had yet to reach this pod
	}
	n.match(p)
	n.survey(p, cgroup.Quota)
	n.prepare(p)
	p.claim()
	n.recordFirst(p, n.save(p))
	n.watch(p)
	targets, owners := n.targets(p, func(*container) bool { return true })
	n.Cgroups.Apply(targets)
	ended := n.review(p, targets, owners, why)
	n.tell(p)
	n.schedulePod(p)
	switch {
	case ended:
		n.makeRoom(nil)
		n.reconcile(p, causeStop)
	case p.gone:
		n.dropPod(p)
	default:
		_ = n.save(p) // releases what was restored; an older record only restores twice
		n.watch(p)
	}
}

// recordFirst takes the outcome of storing the pod's record. Nothing may change
// without one, so the pod is aimed anew when that begins or ceases to fail.
func (n *Node) recordFirst(p *pod, err error) {
	if (err == nil) != (p.unrecorded == nil) {
		p.unrecorded = err
		n.prepare(p)
		p.claim()
		_ = n.save(p)
	}
}

// prepare aims, with the banks that this calls for.
func (n *Node) prepare(p *pod) {
	n.kernelBurst, p.policy = n.Cgroups.KernelBurst(), n.policy
	n.aim(p)
	if n.openBanks(p) {
		n.aim(p)
	}
	for c := range p.live {
		n.claimReplays(c)
	}
}

// claimReplays takes back the fields that were restored once, but hold a value
// of ours again because the runtime or systemd has replayed the stored spec.
func (n *Node) claimReplays(c *container) {
	marked := c.marks() &^ (c.Owned | c.sets)
	if marked == 0 || c.State != record.Running {
		return
	}
	for _, path := range n.levelsOf(c) {
		if kernel, err := n.Cgroups.Read(path, marked); err == nil {
			if path.Holds(kernel.Bandwidth, c.Seen.Bandwidth) {
				kernel.Bandwidth = c.Seen.Bandwidth
			}
			c.Owned |= marked &^ kernel.Differs(c.Seen.Values)
		}
	}
}

func (n *Node) levelsOf(c *container) []cgroup.Path {
	if c.State == record.Created {
		return n.Cgroups.Levels(c.Cgroup) // they may have yet to appear
	}
	if c.levels == nil {
		c.levels = n.Cgroups.Levels(c.Cgroup)
	}
	return c.levels
}

// survey reads the pod's cgroup, as far as it matters, and returns what it found
// in the given fields.
func (n *Node) survey(p *pod, fields cgroup.Fields) (kernel cgroup.Values) {
	if p.Owned != 0 || p.some(func(c *container) bool { return c.settings.Managed }) {
		kernel = n.observeFields(p, fields)
	}
	if p.some(func(c *container) bool {
		return !c.Placement.CPUs.Empty() || c.settings.Batch || !c.Seen.CPUs.Empty() || c.Owned.Has(cgroup.CPUs|cgroup.Mems)
	}) {
		p.allowedCPUs, p.allowedMems = n.Cgroups.Allowed(p.Cgroup)
	}
	return kernel
}

// claim makes the fields that are about to change ours, and reports whether any is new.
func (p *pod) claim() (grown bool) {
	grown, p.Owned = p.sets&^p.Owned != 0, p.Owned|p.sets
	for c := range p.live {
		grown, c.Owned = grown || c.sets&^c.Owned != 0, c.Owned|c.sets
	}
	return grown
}

// save stores the pod's record. A pod that is as the kubelet made it has none.
func (n *Node) save(p *pod) error {
	needed := p.Owned != 0 || slices.ContainsFunc(p.containers, func(c *container) bool {
		return c.Owned|c.marks() != 0 || c.Placement.Exclusive
	})
	if !needed && p.unrecorded == nil {
		n.Records.Remove(p.Pod)
		return nil
	}
	return n.Records.Save(p.Pod)
}

// targets lists the pod's cgroup and those of the chosen containers, from the top
// down, each with its container, or nil for the pod's own.
func (n *Node) targets(p *pod, chosen func(*container) bool) (targets []cgroup.Target, owners []*container) {
	holding := p.holding()
	if p.Owned != 0 {
		g := cgroup.Target{Path: p.Cgroup, Fields: p.Owned, Want: p.want}
		if holding {
			g.Fields, g.Want.Burst = g.Fields&^cgroup.Quota, 0
		} else if !n.closed && p.some(func(c *container) bool { return c.updating }) && p.Held.Exceeds(g.Want.Bandwidth) {
			g.Want.Bandwidth = p.Held // its container has yet to come down
		}
		targets, owners = append(targets, g), append(owners, nil)
	}
	for _, c := range p.containers {
		if c.Owned == 0 || c.State == record.Created || !chosen(c) {
			continue
		}
		g := cgroup.Target{Fields: c.Owned, Want: p.spelledOut(c.want)}
		switch {
		case !c.live(): // on v1 its quota would keep the pod up
			g.Fields &= cgroup.Quota | cgroup.Burst
		case c.updating:
			// The runtime writes quota before burst, and fails if burst is then above it.
			if g.Fields &= cgroup.Burst; c.Bank != nil && (c.Bank.AtBase() || n.closed) {
				g.Fields |= cgroup.Quota // an update that keeps failing must not keep the ceiling
			}
			if g.Want.Burst = min(g.Want.Burst, c.static.Burst); c.legacyGPU && c.Sent.Limited() {
				g.Want.Burst = min(g.Want.Burst, c.Sent.Quota)
			}
		case holding && n.cgroupV1() && g.Want.Limited():
			g.Want.Bandwidth = g.Want.AtMost(c.Original.Bandwidth)
		}
		for _, g.Path = range n.levelsOf(c) {
			targets, owners = append(targets, g), append(owners, c)
		}
	}
	return targets, owners
}

// review logs what Apply did, releases the fields that are back at their
// originals, and arranges to try the rest again. It reports whether a container
// turned out to have ended.
func (n *Node) review(p *pod, targets []cgroup.Target, owners []*container, why cause) (ended bool) {
	p.trouble = nil
	for _, c := range p.containers {
		if c.trouble = nil; !c.live() {
			n.Cgroups.Forget(c.Cgroup)
		}
	}
	failed := map[*container]bool{}
	for i, g := range targets {
		c, at := owners[i], &p.level
		if c != nil {
			at = &c.level
		}
		n.countWrites(p, g, why)
		if c == nil || c.live() && (g.Path == c.Cgroup || !slices.Equal(changesOf(g), changesOf(targets[i-1]))) {
			n.logChanges(p, c, g.Before, g.After, why)
		}
		switch {
		case isGone(g.Err) && c != nil && !n.exists(c):
			ended = ended || c.live()
			c.stop()
		case isGone(g.Err) && (c == nil || g.Path != c.Cgroup):
		case g.Err != nil:
			failed[c] = true
			if c != nil || p.retries >= quietRetries {
				n.counters.WriteFailures++
				at.trouble = append(at.trouble, strategy.Note{Reason: reasonRefused, Text: g.Err.Error()})
			}
		}
		if c == nil && g.Fields.Has(cgroup.Quota|cgroup.Burst) && g.After.Valid() {
			p.notice(g.Before) // the kubelet may have written since it was observed
			p.Held = g.After.Bandwidth
		}
	}
	// During a resize the original is only an estimate, which may have to be put right.
	if !failed[nil] && !p.holding() && !p.resize.active && (p.Cgroup.Holds(p.Held, p.want.Bandwidth) || !p.some((*container).live)) {
		p.Owned = p.sets
	}
	for _, c := range p.containers {
		if !failed[c] && !c.updating {
			c.Owned, c.Held, c.given = c.sets, c.want.Bandwidth, c.want
		}
	}
	p.retryAt = time.Time{}
	if len(failed) == 0 && p.unrecorded == nil {
		p.retries = 0
	} else if p.retries < mostRetries {
		p.retryAt = time.Now().Add(firstRetry << p.retries)
		p.retries++
	}
	return ended
}

// changesOf tells whether crun's two levels changed alike, to log them once.
func changesOf(g cgroup.Target) []cgroup.Values { return []cgroup.Values{g.Before, g.After} }
