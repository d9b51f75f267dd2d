package integration

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/cputune/cputune/test/kernel"
	"github.com/cputune/cputune/test/node"
)

func TestRemovedRuleRestoresOnce(t *testing.T) {
	n := useUndisturbed(t)
	all, cpu := nodeCPUs(t, n)
	n.StartPlugin(node.Rules(`quota: 200%, burst: 100%, cpuset: "` + cpu + `"`))
	p := n.RunPod(node.Limited(500))
	expectAlone(t, p, 100000, 100000)

	watch := p.Watch()
	n.SetStrategy(node.Rules())
	expectAlone(t, p, 50000, 0)
	p.App().ExpectCPUs(all)
	written := map[[2]string]bool{}
	for _, write := range watch.Take() {
		file := [2]string{write.Cgroup, write.Field}
		if written[file] {
			t.Errorf("%v was written twice", file)
		}
		written[file] = true
	}

	// The fields are no longer ours, so another writer's value stays.
	n.Must(p.App().Cgroup().SetQuota(40000))
	n.SetStrategy(node.Rules() + "# edited\n")
	n.RestartPlugin()
	n.Must(p.App().Cgroup().Holds(40000, 0))
}

func TestDisable(t *testing.T) {
	for name, before := range map[string]func(*node.Node){
		"daemon up":   func(*node.Node) {},
		"daemon dead": (*node.Node).KillPlugin,
	} {
		t.Run(name, func(t *testing.T) {
			n := use(t)
			all, cpu := nodeCPUs(t, n)
			adopted := n.RunPod(node.Limited(300))
			n.StartPlugin(node.Rules(`quota: 200%, burst: 100%, cpuset: "`+cpu+`"`, "match: {pods: [lifted]}, quota: unlimited"))
			pods := append(n.RunPods(node.Limited(300), node.PodSpec{Name: "lifted", Containers: node.Limited(300).Containers}), adopted)
			expectAlone(t, adopted, 60000, 60000)
			expectOriginals := func() {
				t.Helper()
				for _, p := range pods {
					expectAlone(t, p, 30000, 0)
					p.App().ExpectCPUs(all)
				}
			}

			before(n)
			n.Cputune("disable")
			expectOriginals()

			// With no plugin to correct it, an update replays the runtime's stored spec.
			n.KillPlugin()
			for _, p := range pods {
				n.Must(p.App().Update(&cri.LinuxContainerResources{CpuShares: 20}))
			}
			expectOriginals()

			n.ResumePlugin()
			expectOriginals()
			expectFirst(t, n.RunPod(node.Limited(300)).App(), us(30000, 0), us(30000, 0))

			n.Cputune("enable")
			expectAlone(t, pods[0], 60000, 60000)
			expectAlone(t, pods[1], noQuota, 0)
			adopted.App().ExpectCPUs(cpu)
		})
	}
}

func TestDisabledFileWorksBesideABadStrategy(t *testing.T) {
	n := useOnce(t)
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	p := n.RunPod(node.Limited(300))
	n.WriteStrategy("rules: [")
	off := filepath.Join(filepath.Dir(n.StrategyFile), "disabled")
	n.Must(os.WriteFile(off, nil, 0o644))
	expectAlone(t, p, 30000, 0)
	n.Must(os.Remove(off))
	expectAlone(t, p, 60000, 60000)
}

// An update through the runtime applies the spec's device rules again, which
// takes away a GPU that NVIDIA's legacy hook added.
func TestLegacyGPUContainerGetsNoRuntimeUpdate(t *testing.T) {
	n := useUndisturbed(t)
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	p := n.RunPod(node.PodSpec{Containers: []node.ContainerSpec{
		{Name: "gpu", Limit: 300, Env: map[string]string{"NVIDIA_VISIBLE_DEVICES": "all"}},
		{Name: "plain", Limit: 300},
	}})
	gpu, plain := p.Container("gpu"), p.Container("plain")
	gpu.Expect(60000, 60000)
	expectExplained(t, n, p, "legacy_gpu")

	// The plugin never sets the weight, and every runtime update writes it.
	weight := "cpu.shares"
	if kernel.V2() {
		weight = "cpu.weight"
	}
	n.Must(errors.Join(gpu.Cgroup().Write(weight, "77"), plain.Cgroup().Write(weight, "77")))
	n.SetStrategy(node.Rules("quota: 300%"))
	gpu.Expect(90000, 0)
	n.RestartPlugin()
	n.Cputune("disable")
	gpu.Expect(30000, 0)
	if gpu.Cgroup().Read(weight) != "77" {
		t.Error("the runtime updated the GPU container")
	}
	// CRI-O sends the OCI runtime only what changed.
	if n.Runtime != node.CRIO && plain.Cgroup().Read(weight) == "77" {
		t.Error("the weight does not show that the runtime updated the other container")
	}
}
