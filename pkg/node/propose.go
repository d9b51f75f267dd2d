package node

import (
	"github.com/containerd/nri/pkg/api"
	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
)

// proposed returns all that a strategy asks for, if it has observe documents or
// is a proposal as a whole.
func proposed(s *strategy.Strategy, whole bool) *strategy.Policy {
	if s.Proposed == nil && whole {
		return s.Enforced
	}
	return s.Proposed
}

// shadow returns a copy of the node under another policy, without cgroups. The
// same code decides for it, and nothing can be written.
func (n *Node) shadow(policy *strategy.Policy) *Node {
	s := blank(Config{Log: zap.NewNop()})
	s.machine, s.kernelBurst, s.allowedCPUs, s.allowedMems = n.machine, n.kernelBurst, n.allowedCPUs, n.allowedMems
	s.policy, s.synced = policy, true
	for _, p := range n.pods {
		if !p.Owned.Has(cgroup.Quota) && n.Cgroups != nil {
			n.observe(p)
		}
		r := *p.Pod
		r.Containers = nil
		twin := s.addPod(&r)
		for _, c := range p.containers {
			rc := *c.Container
			rc.Bank = nil
			copied := s.addContainer(twin, &rc)
			copied.facts, copied.handler, copied.legacyGPU = c.facts, c.handler, c.legacyGPU
			rc.Sent = rc.Original
		}
	}
	return s
}

// imagine decides for a shadow. Its banks are full, and it follows no load.
func (n *Node) imagine() {
	n.closed, n.imagined = true, true
	n.place(true)
	for _, p := range n.pods {
		p.allowedCPUs, p.allowedMems = n.allowedCPUs, n.allowedMems
		n.aim(p)
	}
}

// propose adds a shadow's values to the report of one of its pods.
func (n *Node) propose(out *report.Pod, key string) {
	p := n.pods[key]
	if p == nil {
		return
	}
	out.Proposed = new(valuesOf(p.want))
	for i := range out.Containers {
		row := &out.Containers[i]
		if c := n.containers[row.ID]; c != nil {
			row.Proposed, row.ProposedBaseQuota, row.ProposedElastic = new(valuesOf(c.want)), c.static.Quota, c.describeElastic(nil)
			row.ProposedSources, row.ProposedNotes = c.settings.Sources, c.allNotes()
		}
	}
}

// Preview returns what a strategy would make of pods that run nowhere. Their
// originals are as given, with each pod's own in its PodResources.
func Preview(s *strategy.Strategy, machine *topology.Topology, sandboxes []*api.PodSandbox, containers []*api.Container) report.Status {
	n := blank(Config{Log: zap.NewNop()})
	n.machine.Topology, n.kernelBurst, n.allowedCPUs, n.allowedMems = machine, true, machine.Online, machine.Memory
	byID := sandboxesByID(sandboxes)
	for _, ctr := range containers {
		sandbox := byID[ctr.GetPodSandboxId()]
		if c, _ := n.track(sandbox, ctr); c != nil {
			c.State, c.pod.Original = record.Running, specOf(sandbox.GetLinux().GetPodResources()).Bandwidth
		}
	}
	shadow := n.shadow(proposed(s, true))
	shadow.imagine()
	status := shadow.summary()
	for key, p := range n.pods {
		n.aim(p)
		out := n.describe(p, report.Query{})
		shadow.propose(&out, key)
		status.Pods = append(status.Pods, out)
	}
	sortPods(status.Pods)
	return status
}

// Look decides for a node that was only synchronized, so that Status can
// describe it. It writes nothing.
func (n *Node) Look() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	n.place(true)
	for _, p := range n.pods {
		n.survey(p, cgroup.Quota)
		n.aim(p)
	}
}
