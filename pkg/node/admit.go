package node

import (
	"slices"
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/record"
)

// followUpWait lets the runtime have the CPUs until the container runs, and
// leaves time to repair a foreign write within 100 ms.
const followUpWait = 40 * time.Millisecond

// admit is the part of reconcile that the runtime waits for, as it creates or
// starts a container. Watching, logging the changes and checking on the pod's
// other containers follow a moment later.
func (n *Node) admit(c *container, why cause) {
	p := c.pod
	if !n.synced {
		return
	}
	if p.followUp == nil {
		p.followUp = time.AfterFunc(followUpWait, func() { n.each([]*pod{p}, n.followUp) })
	}
	n.match(p)
	// The kubelet does not resize a pod while it starts a container, so one reading serves.
	kernel := n.survey(p, cgroup.Quota|cgroup.Burst)
	n.prepare(p)
	if p.claim() {
		n.recordFirst(p, n.Records.Save(n.foresee(c)))
	}
	targets, owners := n.targets(p, func(other *container) bool { return other == c || !other.inPlace() })
	if p.Owned != 0 && kernel.Valid() {
		targets[0].Before, targets[0].Known = kernel, true
	}
	n.Cgroups.Apply(targets)
	ended := n.review(p, targets, owners, why)
	if n.tell(p); ended {
		n.makeRoom(nil)
		n.reconcile(p, causeStop)
	}
}

func (n *Node) followUp(p *pod) {
	if p.followUp != nil && !n.closed {
		n.reconcile(p, causeRepair)
	}
}

// inPlace reports whether the container was given all that it should have.
func (c *container) inPlace() bool {
	return c.want == c.given && c.Owned == c.sets && c.trouble == nil && !c.updating
}

// foresee returns the pod's record as it will be if all goes well, so that it
// is written once for a new container and not again for its spec.
func (n *Node) foresee(c *container) *record.Pod {
	p, pod, ctr := c.pod, *c.pod.Pod, *c.Container
	if p.Owned.Has(cgroup.Quota) {
		pod.Held = p.want.Bandwidth
	}
	if ctr.Held = c.want.Bandwidth; c.State == record.Created {
		ctr.Sent, _ = n.carried(c, c.Original, pod.Held)
		ctr.AtCreation, ctr.Seen = ctr.Sent, ctr.Sent
	}
	pod.Containers = slices.Clone(pod.Containers)
	pod.Containers[slices.Index(pod.Containers, c.Container)] = &ctr
	return &pod
}
