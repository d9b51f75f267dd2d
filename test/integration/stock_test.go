package integration

import (
	"testing"

	"github.com/cputune/cputune/test/kernel"
	"github.com/cputune/cputune/test/node"
)

// The other tests take these values as the originals. Passing both with and
// without a kubelet shows that the stand-in does what the kubelet does.
func TestNodeWithoutThePlugin(t *testing.T) {
	n := use(t)
	spec := node.Limited(500, 200)
	spec.Init = []node.ContainerSpec{{Limit: 100, Sidecar: true}, {Limit: 300}}
	spec.Overhead = 50
	p := n.RunPod(spec)
	if first := p.App().First(); first.Quota != 50000 || first.Pod.Quota != 85000 {
		t.Errorf("the first instruction saw %+v", first)
	}
	watch := p.Watch()
	p.App().Resize(0, 1000)
	p.App().Expect(100000, 0)
	p.Expect(135000, 0)
	if len(watch.Take()) == 0 {
		t.Error("the watch missed a resize")
	}
	p.App().Resize(0, 300)
	p.Expect(65000, 0)
	p.App().Restart()
	p.App().Expect(30000, 0)
	p.Debug(node.ContainerSpec{}).Expect(kernel.Unlimited, 0)
}
