package integration

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/test/node"
)

// layout is the node's CPUs as the kernel has them.
type layout struct {
	all   cpuset.Set
	cores []cpuset.Set
	numa  []cpuset.Set
}

func layoutOf(t *testing.T, n *node.Node) layout {
	t.Helper()
	l := layout{all: cpuList(t, n.CgroupAt("/").CPUs())}
	l.cores = sysfsLists(t, "cpu/cpu[0-9]*/topology/thread_siblings_list", l.all)
	l.numa = sysfsLists(t, "node/node[0-9]*/cpulist", l.all)
	if len(l.cores) < 2 {
		t.Skip("needs two cores")
	}
	return l
}

func sysfsLists(t *testing.T, pattern string, within cpuset.Set) (lists []cpuset.Set) {
	t.Helper()
	names, _ := filepath.Glob("/sys/devices/system/" + pattern)
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if list := cpuList(t, string(text)).Intersect(within); !list.Empty() && !slices.Contains(lists, list) {
			lists = append(lists, list)
		}
	}
	return lists
}

func cpuList(t *testing.T, text string) cpuset.Set {
	t.Helper()
	list, err := cpuset.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

// firstPID is the container's first process.
func firstPID(c *node.Container) (pid int, err error) {
	procs, err := os.ReadFile(filepath.Join(filepath.Dir(c.Cgroup().File("cpu.stat")), "cgroup.procs"))
	if err == nil {
		_, err = fmt.Sscan(string(procs), &pid)
	}
	return pid, err
}

// affinity is the Cpus_allowed_list of the container's first process.
func affinity(c *node.Container) (cpuset.Set, error) {
	pid, err := firstPID(c)
	if err != nil {
		return cpuset.Set{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return cpuset.Set{}, err
	}
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	list, _, _ := strings.Cut(rest, "\n")
	return cpuset.Parse(list)
}

func expectAffinity(n *node.Node, p *node.Pod, want cpuset.Set) {
	n.Eventually(func() error {
		got, err := affinity(p.App())
		if err == nil && got != want {
			err = fmt.Errorf("%v runs on CPUs %s, want %s", p, got, want)
		}
		return err
	})
}

func expectStartedOn(t *testing.T, p *node.Pod, want cpuset.Set) {
	t.Helper()
	if got := p.App().First().CPUs; got != want.String() {
		t.Errorf("%v started on CPUs %s, want %s", p, got, want)
	}
}

func podOf(name string, request, limit int64, args ...string) node.PodSpec {
	return node.PodSpec{Name: name, Containers: []node.ContainerSpec{{Request: request, Limit: limit, Args: args}}}
}

func TestExclusiveCores(t *testing.T) {
	n := use(t)
	l := layoutOf(t, n)
	n.StartPlugin(node.Rules(`match: {pods: ["db*"]}, cpuset: {exclusive: true}`, "match: {pods: [agent]}, ignore: true"))
	if n.Static {
		db := n.RunPod(podOf("db", 500, 500))
		expectStartedOn(t, db, l.all)
		expectExplained(t, n, db, "static_policy")
		return
	}
	others := n.RunPods(podOf("web", 100, 0), podOf("agent", 100, 0))
	web, agent := others[0], others[1]
	db := n.RunPod(podOf("db", 500, 500))
	own := cpuList(t, db.App().First().CPUs)
	if !slices.Contains(l.cores, own) {
		t.Fatalf("%v started on CPUs %s, want one of the cores %v", db, own, l.cores)
	}
	expectFirst(t, db.App(), us(noQuota, 0), us(noQuota, 0))
	shared := l.all.Minus(own)
	changes := web.Report().Changes
	if left := slices.IndexFunc(changes, func(c report.Change) bool { return c.New == shared.String() }); left < 0 ||
		changes[left].Time.UnixNano() > db.App().Status().StartedAt {
		t.Errorf("%v had not left when %v started: %+v", web, db, changes)
	}
	expectAffinity(n, web, shared)
	expectAffinity(n, agent, l.all)
	if got := db.Report().Containers[0].Sharing; !slices.Equal(got, []string{agent.App().String()}) {
		t.Errorf("its CPUs are said to be shared with %v", got)
	}

	late := n.RunPod(podOf("db-late", 1000*int64(shared.Size())-100, 0))
	expectStartedOn(t, late, shared)
	expectExplained(t, n, late, "exclusive_unavailable")

	watch := n.Watch(db.App().Cgroup(), web.App().Cgroup())
	n.KillPlugin()
	n.ResumePlugin()
	expectNoWrites(t, watch)
	db.App().Restart()
	expectStartedOn(t, db, own)
	expectAffinity(n, web, shared)
	late.Remove()

	db.Remove()
	expectAffinity(n, web, l.all)
}

func TestPoolsAndReservedCPUsFollowTheFile(t *testing.T) {
	n := use(t)
	l := layoutOf(t, n)
	first, last := l.cores[0], l.cores[len(l.cores)-1]
	strategy := func(top string) string {
		return node.Rules("match: {pods: [pooled]}, cpuset: {pool: fast}") + "\n" + top + "\n"
	}
	n.StartPlugin(strategy(fmt.Sprintf(`pools: {fast: {cpus: "%s"}}`, first)))
	pods := n.RunPods(podOf("pooled", 100, 0), podOf("plain", 100, 0))
	pooled, plain := pods[0], pods[1]
	expectStartedOn(t, pooled, first)
	expectStartedOn(t, plain, l.all)

	n.SetStrategy(strategy(fmt.Sprintf("pools: {fast: {size: %d}}\nnode: {reserved: {cpus: \"%s\"}}", first.Size(), last)))
	expectAffinity(n, plain, l.all.Minus(last))
	pool := n.Brief().CPUs.Pools["fast"]
	if pool.Size() != first.Size() || pool.Overlaps(last) {
		t.Errorf("the pool is %s, beside the reserved %s", pool, last)
	}
	expectAffinity(n, pooled, pool)

	n.SetStrategy(strategy("pools: {fast: {numa: 63}}"))
	expectAffinity(n, pooled, l.all)
	expectAffinity(n, plain, l.all)
	expectExplained(t, n, pooled, "pool_unavailable")
}

func useNUMA(t *testing.T) (*node.Node, layout) {
	t.Helper()
	n := use(t)
	l := layoutOf(t, n)
	if len(l.numa) != 2 {
		t.Skip("needs two NUMA nodes: `make e2e` runs it in a virtual machine")
	}
	return n, l
}

func TestNUMAPlacement(t *testing.T) {
	n, l := useNUMA(t)
	n.StartPlugin(node.Rules("cpuset: {within: numa, memory: local}"))
	// The first one's request outweighs any load on the other node.
	a := n.RunPod(podOf("a", 1000*int64(l.numa[0].Size()), 0))
	b := n.RunPod(podOf("b", 100, 0))
	at := slices.Index(l.numa, cpuList(t, a.App().First().CPUs))
	if at < 0 {
		t.Fatalf("%v started on CPUs %s, want one of %v", a, a.App().First().CPUs, l.numa)
	}
	expectStartedOn(t, b, l.numa[1-at])
	if got := a.App().First().Mems; got != fmt.Sprint(at) {
		t.Errorf("%v started with the memory of node %s, want %d", a, got, at)
	}
	n.RestartPlugin()
	expectAffinity(n, a, l.numa[at])

	n.SetStrategy(node.Rules("cpuset: {within: numa}"))
	expectAffinity(n, a, l.numa[at])
	if got := a.App().Cgroup().Mems(); got != "0-1" {
		t.Errorf("without `memory: local`, %v has the memory of node %s", a, got)
	}
}

func TestRebalanceMovesOnce(t *testing.T) {
	n, l := useNUMA(t)
	const pool = "\npools: {left: {numa: 0}}\n"
	n.StartPlugin(node.Rules("cpuset: {within: numa, pool: left}") + pool)
	// Each takes 35% of a NUMA node.
	limit := 350 * int64(l.numa[0].Size())
	hog := []string{"first", "then", "spin", fmt.Sprint(l.numa[0].Size()), "1h"}
	pods := n.RunPods(podOf("a", 10, limit, hog...), podOf("b", 10, limit, hog...))
	onRight := func() (count int) {
		for _, p := range pods {
			if p.App().Cgroup().CPUs() == l.numa[1].String() {
				count++
			}
		}
		return count
	}
	if onRight() != 0 {
		t.Fatal("a container started outside its pool")
	}
	n.SetStrategy(node.Rules("cpuset: {within: numa}") + "\nnode: {rebalance: {low: 5%, high: 15%, deviation: true}}\n")
	n.Within(2*time.Minute, func() error {
		time.Sleep(time.Second) // under emulation, eager polling would load the idle node
		if moved := onRight(); moved != 1 {
			return fmt.Errorf("%d of the two have moved", moved)
		}
		return nil
	})
	if level := n.Brief().Rebalance.Levels[0]; math.Abs(level.Average-5-level.Low) > 0.01 || math.Abs(level.Average+15-level.High) > 0.01 {
		t.Errorf("the thresholds are not around the average: %+v", level)
	}

	watch := n.Watch(pods[0].App().Cgroup(), pods[1].App().Cgroup())
	n.SetStrategy(node.Rules("cpuset: {within: numa}") + "\nnode: {rebalance: {low: 20%, high: 60%}}\n")
	n.Eventually(func() error {
		if got := n.Brief().Rebalance; len(got.Levels) != 1 || got.Levels[0].Low != 20 || got.Levels[0].High != 60 {
			return fmt.Errorf("the thresholds have not followed the reload: %+v", got)
		}
		return nil
	})
	expectNoWrites(t, watch)
	expectLogged(n, `"configuredLow":20,"configuredHigh":60,"deviation":false,"average":`)
}
