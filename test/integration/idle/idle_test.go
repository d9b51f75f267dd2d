// Package idle holds the test that has to wait for a minute. It is a package
// so that it gets a node of its own, and runs beside the other tests.
package idle

import (
	"testing"
	"time"

	"github.com/cputune/cputune/test/node"
)

var host *node.Host

func TestMain(m *testing.M) { node.TestMain(m, &host) }

func TestIdleMinuteHasNoWrite(t *testing.T) {
	n := host.Use(t)
	n.StartPlugin("node: {normalization: 1.2}\n" + node.Rules("burst: 100%", "match: {containers: [app1]}, quota: 600%"))
	p := n.RunPod(node.Limited(1000, 100))
	expect := func() {
		t.Helper()
		p.App().Expect(83334, 83334)
		p.Container("app1").Expect(50000, 50000)
		p.Expect(150000, 133334)
	}
	expect()
	watch := p.Watch()
	// A kubelet rewrites its QoS cgroups once a minute, so this spans one of those too.
	time.Sleep(time.Minute + 2*time.Second)
	if writes := watch.Take(); len(writes) > 0 {
		t.Errorf("cgroups were written to: %+v", writes)
	}
	expect()

	n.SetStrategy(node.Rules())
	if len(watch.Take()) == 0 {
		t.Error("the watch would not have seen a write")
	}
}
