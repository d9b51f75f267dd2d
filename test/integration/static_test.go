package integration

import (
	"fmt"
	"testing"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/test/node"
)

func TestStaticPolicyKeepsItsCPUs(t *testing.T) {
	n := useKubelet(t)
	if !n.Static {
		t.Skip("needs the kubelet's static policy: see `make e2e`")
	}
	all, _ := nodeCPUs(t, n)
	n.StartPlugin(node.Rules(
		`quota: 500m, burst: 100%, cpuset: "0"`,
		`match: {pods: [wide]}, cpuset: "`+all+`"`,
	))
	// It requests nothing, since a node of two CPUs has just one to give.
	wide := n.RunPod(node.PodSpec{Name: "wide", Containers: []node.ContainerSpec{{}}})
	wide.App().ExpectCPUs(all)
	spec := node.Limited(1000)
	spec.Guaranteed = true
	pinned := n.RunPod(spec)

	own := pinned.App().First().CPUs
	taken, err := cpuset.Parse(own)
	n.Must(err)
	if taken.Size() != 1 || taken.Has(0) {
		t.Fatalf("the pinned container started on CPUs %s, want one that is not reserved", own)
	}
	every, err := cpuset.Parse(all)
	n.Must(err)
	expectFirst(t, pinned.App(), us(noQuota, 0), us(noQuota, 0))
	expectExplained(t, n, pinned, "kubelet_pinned")
	expectStable := func() {
		t.Helper()
		pinned.App().ExpectCPUs(own)
		expectAlone(t, pinned, noQuota, 0)
		wide.App().ExpectCPUs(every.Minus(taken).String())
		wide.App().Expect(50000, 50000)
	}
	expectStable()
	n.RestartPlugin()
	expectStable()

	// A new kubelet sends every container its cpuset again.
	watch := pinned.Watch()
	n.RestartKubelet()
	n.Eventually(func() error {
		if len(watch.Take()) == 0 {
			return fmt.Errorf("the kubelet has not updated %v", pinned)
		}
		return nil
	})
	expectStable()

	// Taking our cpuset back gives the shared pool, not the whole node.
	n.SetStrategy(node.Rules())
	wide.App().ExpectCPUs(every.Minus(taken).String())
	if conflicts := n.Brief().Counters.Conflicts; len(conflicts) > 0 {
		t.Errorf("the plugin fought the kubelet: %v", conflicts)
	}
}
