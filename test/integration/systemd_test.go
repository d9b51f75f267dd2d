package integration

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/cputune/cputune/test/node"
)

func useSystemd(t *testing.T) *node.Node {
	t.Helper()
	n := use(t)
	if !n.Systemd {
		t.Skip("needs the systemd driver: see `make e2e`")
	}
	return n
}

func systemctl(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("systemctl", args...).CombinedOutput(); err != nil {
		t.Fatalf("systemctl %v: %v\n%s", args, err, out)
	}
}

// expectSettled waits for the cgroups' writers to stop, and fails on a conflict. A fight would end in one.
func expectSettled(t *testing.T, n *node.Node, watch *node.Watch) {
	t.Helper()
	n.Eventually(func() error {
		watch.Take()
		time.Sleep(time.Second)
		if writes := watch.Take(); len(writes) > 0 {
			return fmt.Errorf("still being written to: %+v", writes)
		}
		return nil
	})
	if counters := n.Brief().Counters; len(counters.Conflicts) > 0 || counters.WriteFailures > 0 {
		t.Errorf("conflicts %v and %d refused writes", counters.Conflicts, counters.WriteFailures)
	}
}

// reloadSystemd makes systemd write its own idea of the pods' settings to their cgroups. Version 252 does that on
// every daemon-reload, and 257 only when one of a unit's properties changes.
func reloadSystemd(t *testing.T, pods ...*node.Pod) {
	t.Helper()
	systemctl(t, "daemon-reload")
	for _, p := range pods {
		for _, g := range []node.Cgroup{p.Cgroup(), p.App().Cgroups()[0]} {
			systemctl(t, "set-property", "--runtime", path.Base(g.Path), "CPUWeight=7")
		}
	}
}

// The properties of a pod's slice are the kubelet's, and those of a scope are what its container was created with.
func TestSystemdReloadIsRepaired(t *testing.T) {
	n := useSystemd(t)
	all, cpu := nodeCPUs(t, n)
	adopted := n.RunPod(node.Limited(300))
	n.StartPlugin(node.Rules(`quota: 200%, burst: 20ms, cpuset: "` + cpu + `"`))
	pods := []*node.Pod{adopted, n.RunPod(node.Limited(300))}
	var cgroups []node.Cgroup
	for _, p := range pods {
		cgroups = append(append(cgroups, p.Cgroup()), p.App().Cgroups()...)
	}
	watch := n.Watch(cgroups...)
	expect := func(quota, burst int64, cpus string) {
		t.Helper()
		for _, p := range pods {
			expectAlone(t, p, quota, burst)
			p.App().ExpectCPUs(cpus)
		}
	}
	expectRepaired := func(quota, burst int64, cpus string) {
		t.Helper()
		before := n.Brief().Counters.Repairs
		reloadSystemd(t, pods...)
		expectSettled(t, n, watch)
		expect(quota, burst, cpus)
		if n.Brief().Counters.Repairs == before {
			t.Error("systemd reset nothing, so this test shows nothing")
		}
	}
	expectRepaired(60000, 20000, cpu)

	// The new scope's properties still hold the old rule's values.
	n.SetStrategy(node.Rules())
	expectRepaired(30000, 0, all)

	// After `disable` they do not, so nothing comes back when the plugin is gone.
	n.Cputune("disable")
	n.StopPlugin()
	watch.Take()
	reloadSystemd(t, pods...)
	n.Eventually(func() error {
		if !slices.ContainsFunc(watch.Take(), func(w node.Write) bool { return w.Cgroup == pods[1].App().Cgroups()[0].Path }) {
			return errors.New("systemd has not written to the scope")
		}
		return nil
	})
	expect(30000, 0, all)
}

// systemd keeps a quota in whole percents of a CPU, so 417m is 41700 or 42000, by who wrote last.
func TestSystemdRoundingIsNotDrift(t *testing.T) {
	n := useSystemd(t)
	n.StartPlugin(node.Rules("burst: 100%"))
	p, refused := n.RunPod(node.Limited(417)), n.RuntimeErrors("UpdateContainerResources")
	for _, limit := range []int64{417, 365} {
		if limit != p.App().Limit {
			p.App().Resize(0, limit)
		}
		watch := p.Watch()
		reloadSystemd(t, p)
		expectSettled(t, n, watch)
		p.App().Expect(limit*100, limit*100)
		p.Expect(limit*100, limit*100)
	}
	if counters := n.Brief().Counters; counters.Writes["quota"] > 0 {
		t.Errorf("with only burst set, quota was written %d times", counters.Writes["quota"])
	}
	if n.RuntimeErrors("UpdateContainerResources") > refused {
		t.Error("the runtime refused an update")
	}

	// An odd quota of our own is rounded likewise. The pod's grows from the 37000 that it held.
	n.SetStrategy(node.Rules("quota: 150%, burst: 100%"))
	odd := n.RunPod(node.Limited(365))
	watch := odd.Watch()
	reloadSystemd(t, odd)
	expectSettled(t, n, watch)
	odd.App().Expect(54750, 54750)
	odd.Expect(37000+54750-36500, 54750)
}

// Each minute, and as pods come and go, the kubelet sets the QoS slices' weights through systemd.
func TestSystemdQoSUpdateCausesNoFight(t *testing.T) {
	n := useSystemd(t)
	if !n.Kubelet {
		t.Skip("needs a real kubelet: see `make e2e`")
	}
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	p := n.RunPod(node.Limited(300))
	expectAlone(t, p, 60000, 60000)
	watch := p.Watch()
	expectSettled(t, n, watch)

	// No pod comes or goes now, so only the periodic update puts this back.
	qos := n.CgroupAt("/kubepods.slice/kubepods-besteffort.slice")
	weight := qos.Read("cpu.weight")
	n.Must(qos.Write("cpu.weight", "77"))
	n.Within(time.Minute+node.Patience, func() error {
		if qos.Read("cpu.weight") != weight {
			return errors.New("the kubelet has not updated its QoS slices")
		}
		return nil
	})
	expectSettled(t, n, watch)
	expectAlone(t, p, 60000, 60000)
}

// crun under systemd puts the quota on a scope and on a leaf inside it, and a value on one of them alone has no
// effect. So this goes by CPU time, with a period long enough to watch from outside.
func TestCPUTimeFollowsQuotaAndBurst(t *testing.T) {
	n := useSystemd(t)
	rules := func(raised, bursting string) string {
		return node.Rules("period: 1s", "match: {pods: ["+raised+"]}, quota: 200%", "match: {pods: ["+bursting+"]}, burst: 100%")
	}
	n.StartPlugin(rules("a", "b"))
	spec := spinningPod(100, "1h")
	pods := n.RunPods(named("a", spec), named("b", spec))
	if levels := len(pods[0].App().Cgroups()); n.OCI == "crun" && levels != 2 {
		t.Fatalf("crun made %d cgroups for a container, want 2", levels)
	}
	expect := func(p *node.Pod, want time.Duration) {
		t.Helper()
		// A period may end early in the measurement, and the emulated CPU may stall in it.
		n.Within(2*node.Patience, func() error {
			got := usedAfterRest(n, p)
			t.Logf("%v got %v", p, got)
			if (got - want).Abs() > 30*time.Millisecond {
				return fmt.Errorf("%v got %v within one period, want %v", p, got, want)
			}
			return nil
		})
	}
	expect(pods[0], 200*time.Millisecond)
	expect(pods[1], 200*time.Millisecond)

	// The same goes for running containers.
	n.SetStrategy(rules("b", "none"))
	expect(pods[0], 100*time.Millisecond)
	expect(pods[1], 200*time.Millisecond)
	n.SetStrategy(rules("none", "a"))
	expect(pods[0], 200*time.Millisecond)
}

// usedAfterRest freezes a busy container until it has banked what burst it can, and returns the CPU time that it then
// gets before any of its levels starts a new period.
func usedAfterRest(n *node.Node, p *node.Pod) time.Duration {
	levels, own := append(p.App().Cgroups(), p.Cgroup()), p.App().Cgroup()
	periods := func() (sum int64) {
		for _, g := range levels {
			sum += g.Stat().Periods
		}
		return sum
	}
	n.Must(own.Write("cgroup.freeze", "1"))
	// The period timer of an idle cgroup refills it and then stops.
	for last := int64(-1); last != periods(); time.Sleep(1100 * time.Millisecond) {
		last = periods()
	}
	rested, before := periods(), own.Stat().Usage
	n.Must(own.Write("cgroup.freeze", "0"))
	for used := time.Duration(0); ; time.Sleep(10 * time.Millisecond) {
		now := own.Stat().Usage
		if periods() != rested {
			return used
		}
		used = now - before
	}
}
