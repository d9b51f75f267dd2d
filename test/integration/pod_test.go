package integration

import (
	"testing"

	"github.com/cputune/cputune/test/node"
)

func TestPodWithOverhead(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	spec := node.Limited(300)
	spec.Overhead = 100
	p := n.RunPod(spec)
	expectFirst(t, p.App(), us(60000, 60000), us(70000, 60000))
	n.SetStrategy(node.Rules())
	p.Expect(40000, 0)
}

func TestPodSizedByItsInitContainer(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	spec := node.Limited(200)
	spec.Init = []node.ContainerSpec{{Limit: 700}}
	p := n.RunPod(spec)
	expectFirst(t, p.Container("init"), us(140000, 140000), us(140000, 140000))
	p.Expect(90000, 40000)
	// The kubelet's value for the pod does not move with this resize.
	p.App().Resize(0, 300)
	p.App().Expect(60000, 60000)
	p.Expect(100000, 60000)
	n.SetStrategy(node.Rules())
	p.Expect(70000, 0)
}

func TestPodLevelLimit(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("match: {containers: [app]}, quota: 200%, burst: 100%"))
	spec := node.Limited(300, 0)
	spec.Limit = 500
	p := n.RunPod(spec)
	p.App().Expect(60000, 60000)
	// The kubelet gives a container without a limit its pod's.
	p.Container("app1").Expect(50000, 0)
	p.Expect(80000, 60000)
	n.SetStrategy(node.Rules())
	p.Expect(50000, 0)
}

// A debug container has no quota: a raised pod would be a raised limit for it.
func TestDebugContainerStaysInsideThePodsLimit(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	p := n.RunPod(node.Limited(300))
	expectAlone(t, p, 60000, 60000)
	debug := p.Debug(node.ContainerSpec{})
	expectFirst(t, debug, us(noQuota, 0), us(30000, 30000))
	p.App().Expect(30000, 30000)
	expectExplained(t, n, p, "pod_bound")
	debug.Stop()
	expectAlone(t, p, 60000, 60000)
}

func TestContainerRestartsWhileThePluginIsDown(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("quota: 50%, burst: 100%", "match: {containers: [app1]}, quota: 200%"))
	p := n.RunPod(node.Limited(800, 100))
	p.Expect(100000, 60000)
	n.KillPlugin()
	p.App().Restart()
	p.App().Expect(80000, 0)
	n.ResumePlugin()
	p.App().Expect(40000, 40000)
	p.Expect(100000, 60000)
	if adopted := n.Brief().Counters.Adopted; adopted != 1 {
		t.Errorf("%d containers count as adopted, want 1", adopted)
	}
}
