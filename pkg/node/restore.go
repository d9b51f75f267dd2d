package node

import (
	"errors"
	"fmt"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/cgroup"
)

// TrustRecords lets a node that never reached the runtime restore its pods from
// their records alone. A quota that we did not leave there is the kubelet's, from
// a resize that we missed.
func (n *Node) TrustRecords() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.synced {
		return
	}
	n.synced = true
	for _, p := range n.pods {
		held := p.Held
		if n.observe(p); p.Held != held {
			p.Original, p.resize = p.Held, resize{estimate: p.Held}
		}
		for c := range p.live {
			kernel, err := n.Cgroups.Read(c.Cgroup, cgroup.Quota)
			if err == nil && !c.Cgroup.Holds(kernel.Bandwidth, c.Held) && !c.Cgroup.Holds(kernel.Bandwidth, c.Seen.Bandwidth) {
				c.Original.Bandwidth = kernel.Bandwidth
			}
		}
	}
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
	for _, c := range n.containers {
		if n.disabled && !c.legacyGPU && c.marks() != 0 {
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
