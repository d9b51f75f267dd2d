package integration

import (
	"testing"

	"github.com/cputune/cputune/test/node"
)

func TestRestartsCauseNoWrites(t *testing.T) {
	n := useUndisturbed(t)
	_, cpu := nodeCPUs(t, n)
	n.StartPlugin(node.Rules(`quota: 200%, burst: 100%, cpuset: "` + cpu + `"`))
	p := n.RunPod(node.Limited(300))
	watch := p.Watch()

	n.RestartPlugin()
	n.KillPlugin()
	n.ResumePlugin()

	n.RestartRuntime()
	n.WaitConnected()

	expectFirst(t, n.RunPod(node.Limited(300)).App(), us(60000, 60000), us(60000, 60000))
	expectAlone(t, p, 60000, 60000)
	expectNoWrites(t, watch)
}

func TestKubeletRestart(t *testing.T) {
	n := useKubelet(t)
	_, cpu := nodeCPUs(t, n)
	n.StartPlugin(node.Rules(`quota: 200%, burst: 100%, cpuset: "` + cpu + `"`))
	p := n.RunPod(node.Limited(300))
	id := p.App().ID()

	n.RestartKubelet()
	// By the time it has started a new pod, the kubelet has taken up the old one.
	expectAlone(t, n.RunPod(node.Limited(100)), 20000, 20000)
	expectAlone(t, p, 60000, 60000)
	p.App().Resize(0, 400)
	expectAlone(t, p, 80000, 80000)
	p.App().ExpectCPUs(cpu)
	if p.App().ID() != id {
		t.Error("the kubelet restarted the container")
	}
	n.SetStrategy(node.Rules())
	expectAlone(t, p, 40000, 0)
}
