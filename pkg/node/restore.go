package node

import (
	"errors"
	"fmt"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/record"
)

// TrustRecords lets a node that never reached the runtime restore its pods from
// their records alone. A quota that we did not leave there is the kubelet's, from
// a resize that we missed. It reports whether this is such a node.
func (n *Node) TrustRecords() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.synced {
		return false
	}
	n.synced = true
	for _, p := range n.pods {
		held := p.Held
		if n.observe(p); p.Held != held {
			p.Original, p.Estimate, p.resize = p.Held, p.Held, resize{before: p.Held}
		}
		for c := range p.live {
			kernel, err := n.Cgroups.Read(c.Cgroup, cgroup.Quota)
			if err != nil {
				continue
			}
			c.State = record.Running // a start is recorded a moment after it
			if !c.Cgroup.Holds(kernel.Bandwidth, c.Held) && !c.Cgroup.Holds(kernel.Bandwidth, c.Seen.Bandwidth) {
				c.Original.Bandwidth = kernel.Bandwidth
			}
		}
	}
	return true
}

// Unattended is for when the runtime cannot be reached at the daemon's start.
// Without it no rule can be matched, so the ceilings that a crash left behind
// come down to the quota in the spec.
func (n *Node) Unattended() {
	n.eachPod(func(p *pod) {
		for c := range p.live {
			if n.synced || c.Bank == nil || c.Bank.AtBase() || !c.Held.Exceeds(c.Seen.Bandwidth) {
				continue
			}
			var targets []cgroup.Target
			for _, path := range n.levelsOf(c) {
				kernel, _ := n.Cgroups.Read(path, cgroup.Quota|cgroup.Burst)
				if path.Holds(kernel.Bandwidth, c.Held) {
					kernel.Bandwidth = c.Seen.Bandwidth
					targets = append(targets, cgroup.Target{Path: path, Fields: c.Owned & (cgroup.Quota | cgroup.Burst), Want: kernel})
				}
			}
			if n.Cgroups.Apply(targets); len(targets) > 0 {
				n.logChanges(p, c, targets[0].Before, targets[0].After, causeCredit)
			}
		}
	})
}

// Unsettled says which pods do not hold their wanted values yet, and why.
func (n *Node) Unsettled() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var errs []error
	for _, p := range n.pods {
		switch {
		case p.retries > 0 && p.unrecorded == nil:
			errs = append(errs, fmt.Errorf("pod %q: the kernel refused a write", p.fullName()))
		case p.resize.active || p.some(func(c *container) bool { return !c.pendingUntil.IsZero() }):
			errs = append(errs, fmt.Errorf("pod %q is being changed by the runtime", p.fullName()))
		}
	}
	return errors.Join(errs...)
}

// Marked reports whether a disabled node has values left in the runtime's stored specs.
func (n *Node) Marked() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.disabled || !n.synced {
		return false
	}
	for _, c := range n.containers {
		if !c.legacyGPU && c.marks() != 0 {
			return true
		}
	}
	return false
}

// Unmark returns the updates that put the originals back in a disabled node's
// stored specs. The kernel must hold them already: the runtime cannot lower a
// quota past a burst.
func (n *Node) Unmark(containers []*api.Container) []*api.ContainerUpdate {
	n.mu.Lock()
	defer n.mu.Unlock()
	var updates []*api.ContainerUpdate
	listed := map[string]bool{}
	for _, ctr := range containers {
		listed[ctr.GetId()] = ctr.GetState() != api.ContainerState_CONTAINER_STOPPED
	}
	for id, c := range n.containers {
		if c.State == record.Created && c.marks() != 0 && !listed[id] && !n.runtime.forgetful() {
			c.stop() // its start failed, which containerd does not report
		}
	}
	for _, ctr := range containers {
		c := n.containers[ctr.GetId()]
		if c == nil || !n.disabled || c.legacyGPU || c.marks() == 0 {
			continue
		}
		if n.seeSpec(c, ctr.GetLinux().GetResources(), false) {
			c.pod.endResize()
		}
		fields := c.marks()
		c.Sent.Values = c.Seen.With(fields, c.pod.spelledOut(c.Original.Values))
		if fields != 0 && n.save(c.pod) == nil {
			updates = append(updates, updateOf(c, fields))
		}
	}
	return updates
}
