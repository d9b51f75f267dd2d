package node

import (
	"slices"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/placement"
	"github.com/cputune/cputune/pkg/strategy"
)

// makeRoom places all containers anew after one has come, changed or gone (c may
// be nil), and moves the other pods' containers that must move.
func (n *Node) makeRoom(c *container) {
	if c != nil {
		n.match(c.pod)
	}
	if !n.placing && (c == nil || !placement.Needed(n.policy, c.settings) && !c.settings.Batch) {
		return
	}
	for _, p := range n.place(false) {
		if c == nil || p != c.pod {
			n.reconcile(p, causePlacement)
		}
	}
}

// place runs placement, and returns the pods in which a container's place or
// share of the batch budget has changed.
func (n *Node) place(everything bool) (moved []*pod) {
	if !n.synced {
		return nil
	}
	in, placed := n.placementInput()
	if n.Load != nil && slices.ContainsFunc(placed, func(c *container) bool {
		return c.settings.Cpuset != nil && c.settings.Cpuset.Within != "" && c.Placement.Within == ""
	}) {
		in.Load, _ = n.Load() // without it, requests decide
	}
	n.layout = placement.Place(in)
	for i, c := range placed {
		result := n.layout.Containers[i]
		if c.Placement != result.Assignment || !slices.Equal(c.placed, result.Notes) {
			if c.Placement, c.placed = result.Assignment, result.Notes; !everything {
				moved = append(moved, c.pod)
			}
		}
	}
	n.layout.Containers = nil
	n.planRebalance()
	return append(moved, n.planBatch()...)
}

// placementInput describes the node, and returns the containers in it.
func (n *Node) placementInput() (in placement.Input, placed []*container) {
	var pinned cpuset.Set
	n.placing, n.static = false, n.machine.KubeletPolicy == "static"
	in.Containers, placed = make([]placement.Container, 0, len(n.containers)), make([]*container, 0, len(n.containers))
	if n.Cgroups != nil && n.podsCgroup != "" {
		n.allowedCPUs, n.allowedMems = n.Cgroups.Allowed(n.podsCgroup)
	}
	for _, p := range n.pods {
		n.match(p)
		for _, c := range p.containers {
			// Under its static policy the kubelet gives every container a cpuset.
			n.static = n.static || n.machine.KubeletPolicy == "" && c.live() && p.own && !c.Original.CPUs.Empty()
			n.placing = n.placing || placement.Needed(n.policy, c.settings) || c.settings.Batch || !c.Placement.CPUs.Empty()
			if c.live() && c.kubeletPinned() {
				pinned = pinned.Union(c.Original.CPUs)
				if c.Placement, c.placed = (placement.Assignment{}), nil; c.settings.Cpuset != nil {
					c.placed = []strategy.Note{{Field: strategy.FieldCpuset, Reason: reasonPinned,
						Text: "skipped: the kubelet's static policy owns exclusivity, and has pinned it to CPUs " + c.Original.CPUs.String()}}
				}
				continue
			}
			placed = append(placed, c)
			in.Containers = append(in.Containers, placement.Container{
				Key: c.ID, Managed: c.settings.Managed, Cpuset: c.settings.Cpuset, Batch: c.settings.Batch,
				RequestMillis: c.requestMillis(), Stopped: !c.live(), Previous: c.Placement,
			})
		}
	}
	in.Topology, in.Policy, in.Pods, in.StaticPolicy = n.machine.Topology, n.policy, len(n.pods), n.static
	in.Allowed, in.AllowedMems = n.allowedCPUs.Minus(pinned), n.allowedMems
	return in, placed
}

// sharing names the containers that may still run on an exclusive container's CPUs.
func (n *Node) sharing(exclusive *container) []string {
	var names []string
	for _, c := range n.containers {
		if cpus := c.want.CPUs; c != exclusive && c.live() && (cpus.Empty() || cpus.Overlaps(exclusive.want.CPUs)) {
			names = append(names, c.pod.fullName()+"/"+c.Name)
		}
	}
	slices.Sort(names)
	return names
}
