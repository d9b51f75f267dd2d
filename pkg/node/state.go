package node

import (
	"slices"
	"time"

	"github.com/containerd/nri/pkg/api"
	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/elastic"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

// level is what one cgroup should hold.
type level struct {
	want cgroup.Values // the original, outside of sets
	sets cgroup.Fields // what the strategy sets
	// trouble is what the kernel or another writer made of it.
	trouble []strategy.Note
	told    []strategy.Note // already logged and counted
}

type pod struct {
	*record.Pod
	level
	own        bool // the cgroup is the pod's alone, and so ours to change
	gone       bool // the runtime no longer has it
	containers []*container
	policy     *strategy.Policy // that it was last aimed by

	// allowedCPUs and allowedMems are the most that its containers can have.
	allowedCPUs, allowedMems cpuset.Set
	unrecorded               error // why its originals cannot be stored

	resize  resize
	repairs repairs
	retries int
	retryAt time.Time
	watches []string

	followUp *time.Timer // set from admit until the next reconcile
	changes  []report.Change
	unlogged []report.Change
}

type container struct {
	*record.Container
	level
	pod *pod

	facts     strategy.Container
	handler   string // its runtime handler
	legacyGPU bool
	levels    []cgroup.Path // once it runs

	policy   *strategy.Policy // that settings came from
	settings strategy.Settings
	placed   []strategy.Note
	notes    []strategy.Note // of the last aim
	decision strategy.Decision
	static   cgroup.Values // want, before load is considered: what the spec carries
	given    cgroup.Values // want, when the kernel last took it

	// updating is set from our reply to an update until the runtime has applied it.
	updating bool
	// pendingUntil ends the wait for an event that may never come.
	pendingUntil time.Time

	starting   bool // its process has yet to run its first instruction
	terms      elastic.Terms
	recent     elastic.Recent
	suppressed suppression
}

func (c *container) live() bool { return c.State != record.Stopped }

// pending reports whether the runtime is about to write the spec to the cgroup.
func (c *container) pending() bool { return c.State == record.Created || c.updating }

// live yields the containers that have not stopped.
func (p *pod) live(yield func(*container) bool) {
	for _, c := range p.containers {
		if c.live() && !yield(c) {
			return
		}
	}
}

func (p *pod) some(is func(*container) bool) bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool { return c.live() && is(c) })
}

func (p *pod) fullName() string { return p.Namespace + "/" + p.Name }

func (n *Node) addPod(r *record.Pod) *pod {
	p := &pod{Pod: r, own: r.Cgroup.IsPod(r.UID), resize: resize{before: r.Original}}
	if !r.Estimate.Valid() {
		r.Estimate = r.Original
	}
	if p.own {
		n.podsCgroup = r.Cgroup.Top()
	}
	n.pods[r.Key] = p
	for _, c := range r.Containers {
		n.addContainer(p, c)
	}
	return p
}

func (n *Node) addContainer(p *pod, r *record.Container) *container {
	c := &container{Container: r, pod: p}
	p.containers, p.gone = append(p.containers, c), false
	n.containers[r.ID], n.sandboxes[r.Sandbox] = c, p
	return c
}

// dropContainers forgets containers for good.
func (n *Node) dropContainers(p *pod, drop func(*container) bool) {
	p.Containers = nil
	p.containers = slices.DeleteFunc(p.containers, func(c *container) bool {
		if drop(c) {
			if n.Cgroups != nil {
				n.Cgroups.Forget(c.Cgroup)
			}
			delete(n.containers, c.ID)
			delete(n.sandboxes, c.Sandbox)
			return true
		}
		p.Containers = append(p.Containers, c.Container)
		return false
	})
	for _, c := range p.containers {
		n.sandboxes[c.Sandbox] = p
	}
}

func (n *Node) dropPod(p *pod) {
	n.dropContainers(p, func(*container) bool { return true })
	p.Owned = 0
	n.watch(p)
	n.Records.Remove(p.Pod)
	delete(n.pods, p.Key)
}

// podOf returns the pod of a container with the given cgroup. A pod outlives
// its sandbox, which the kubelet may replace, so it goes by its cgroup.
func (n *Node) podOf(sandbox *api.PodSandbox, path cgroup.Path) *pod {
	parent, key := path.Parent(), sandbox.GetId()
	p := n.pods[key]
	if parent.IsPod(sandbox.GetUid()) {
		key, p = string(parent), n.findPod(parent)
	}
	if p != nil {
		return p
	}
	return n.addPod(&record.Pod{
		Key: key, UID: sandbox.GetUid(), Namespace: sandbox.GetNamespace(), Name: sandbox.GetName(),
		Cgroup: parent, Original: cgroup.None(), Held: cgroup.None(),
	})
}

// findPod returns the pod with the given cgroup, if we know it or it holds our record.
func (n *Node) findPod(path cgroup.Path) *pod {
	if n.pods[string(path)] == nil && n.Records != nil {
		if r := n.Records.Recover(path); r != nil {
			return n.addPod(r)
		}
	}
	return n.pods[string(path)]
}

// track returns the container that an event is about, and whether it is new to
// us. It returns nil for one that has no cgroup to find.
func (n *Node) track(sandbox *api.PodSandbox, ctr *api.Container) (c *container, isNew bool) {
	path, err := cgroup.ParsePath(ctr.GetLinux().GetCgroupsPath())
	if err != nil {
		n.counters.Skips[reasonNoCgroup]++
		n.Log.Warn("skipped", zap.String("pod", sandbox.GetNamespace()+"/"+sandbox.GetName()),
			zap.String("container", ctr.GetName()), zap.String("reason", reasonNoCgroup), zap.Error(err))
		return nil, false
	}
	p := n.podOf(sandbox, path)
	if c = n.containers[ctr.GetId()]; c == nil {
		spec := specOf(ctr.GetLinux().GetResources())
		c, isNew = n.addContainer(p, &record.Container{
			ID: ctr.GetId(), Name: ctr.GetName(), Sandbox: sandbox.GetId(), Cgroup: path, State: record.Created,
			Original: spec, AtCreation: spec, Seen: spec, Sent: spec, Held: spec.Bandwidth,
		}), true
		p.Containers = append(p.Containers, c.Container)
		n.succeed(c)
	}
	if c.facts.Name == "" {
		c.facts = strategy.Container{
			Namespace: sandbox.GetNamespace(), Pod: sandbox.GetName(), Name: ctr.GetName(),
			Labels: sandbox.GetLabels(), Annotations: sandbox.GetAnnotations(), QoS: qosOf(c),
		}
		c.handler, c.legacyGPU, c.policy = sandbox.GetRuntimeHandler(), usesLegacyGPU(ctr), nil
	}
	return c, isNew
}

// succeed gives a restarted container the place of the one before it. If its
// limit is another, the pod was resized in between.
func (n *Node) succeed(c *container) {
	p := c.pod
	n.dropContainers(p, func(old *container) bool {
		if old.live() || old.Name != c.Name {
			return false
		}
		c.Placement = old.Placement
		if old.Original.Bandwidth != c.Original.Bandwidth {
			n.observe(p)
			p.resized(old.Original.Bandwidth, c.Original.Bandwidth)
			p.endResize()
		}
		return true
	})
}
