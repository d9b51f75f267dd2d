package node

import (
	"slices"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/record"
)

const (
	// startWait is how long a container that was starting as we connected gets
	// to do so. Its StartContainer event may be past.
	startWait = time.Second
	// createWait is the kubelet's timeout for a request. CRI-O does not list a
	// container that it is still creating.
	createWait = 2 * time.Minute
)

// Synchronize takes the runtime's full list of pods and containers. It writes
// nothing, so that the runtime has its answer at once; Adopt follows.
func (n *Node) Synchronize(runtime Runtime, sandboxes []*api.PodSandbox, containers []*api.Container) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.runtime, n.synced = runtime, true
	byID := sandboxesByID(sandboxes)
	listed := make(map[string]bool, len(containers))
	for _, ctr := range containers {
		listed[ctr.GetId()] = ctr.GetState() != api.ContainerState_CONTAINER_STOPPED && byID[ctr.GetPodSandboxId()] != nil
	}
	for _, sandbox := range sandboxes {
		if parent := cgroup.ParseParent(sandbox.GetLinux().GetCgroupParent()); parent.IsPod(sandbox.GetUid()) {
			n.findPod(parent)
		}
	}
	// Ends come first, so that a restarted container finds the one it succeeds.
	for id, c := range n.containers {
		switch {
		case listed[id] || !c.live():
		case c.State == record.Running && n.Cgroups.Populated(n.levelsOf(c)):
			// containerd leaves out a container whose state it could not load.
		case c.State == record.Created && runtime.forgetful() && byID[c.Sandbox] != nil:
			c.pendingUntil = time.Now().Add(createWait)
		default:
			c.stop()
		}
	}
	for _, ctr := range containers {
		if listed[ctr.GetId()] {
			n.resume(byID[ctr.GetPodSandboxId()], ctr)
		}
	}
	for _, p := range n.pods {
		removed := func(c *container) bool { return byID[c.Sandbox] == nil && !c.live() }
		if p.gone = !slices.ContainsFunc(p.containers, func(c *container) bool { return !removed(c) }); !p.gone {
			n.dropContainers(p, removed)
		}
	}
}

func sandboxesByID(sandboxes []*api.PodSandbox) map[string]*api.PodSandbox {
	byID := make(map[string]*api.PodSandbox, len(sandboxes))
	for _, sandbox := range sandboxes {
		byID[sandbox.GetId()] = sandbox
	}
	return byID
}

func (n *Node) resume(sandbox *api.PodSandbox, ctr *api.Container) {
	c := n.see(sandbox, ctr, true)
	switch {
	case c == nil:
	case ctr.GetState() != api.ContainerState_CONTAINER_CREATED:
		c.State = record.Running
		if c.Sent != c.Seen { // we may have left in the middle of an update
			c.updating, c.pendingUntil = true, time.Now().Add(startWait)
		}
	case c.State != record.Running:
		if c.State = record.Created; n.exists(c) {
			c.pendingUntil = time.Now().Add(startWait)
		}
	}
}

func (n *Node) exists(c *container) bool {
	_, err := n.Cgroups.Read(c.Cgroup, cgroup.Quota)
	return err == nil
}

// expire ends the wait for an event that has not come.
func (n *Node) expire(c *container) {
	switch {
	case c.updating:
		c.endUpdate()
	case n.exists(c):
		c.State, c.pendingUntil = record.Running, time.Time{}
	default:
		c.stop()
	}
}
