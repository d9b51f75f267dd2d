package integration

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cputune/cputune/test/node"
)

const diskSize = 1 << 20

// storm is a node on which pods come and go, and a model of what their cgroups should hold.
type storm struct {
	*node.Node
	t      *testing.T
	random *rand.Rand
	disk   string    // holds the run and state directories
	bare   footprint // of a new daemon without pods

	allCPUs, pinnedCPU string
	rules              [2]rule // by the pod's label "group"
	edits              int

	kept      []*node.Pod  // live through it all
	calm      sync.RWMutex // locked, no pod is starting or ending
	started   atomic.Int64
	stopChurn func()
}

// rule is what a strategy sets for a group of pods. Zero is not set.
type rule struct {
	percent, burst int64
	pinned         bool
}

// everything sets each field, and raises the quota.
func everything() rule { return rule{200, 100, true} }

func randomRule(random *rand.Rand) rule {
	return rule{
		percent: []int64{0, 50, 150, 200, 300, noQuota}[random.IntN(6)],
		burst:   []int64{0, 50, 100}[random.IntN(3)],
		pinned:  random.IntN(3) == 0,
	}
}

func newStorm(t *testing.T, n *node.Node, seed uint64) *storm {
	s := &storm{Node: n, t: t, random: rand.New(rand.NewPCG(seed, 0)), disk: filepath.Join(n.Dir, "disk")}
	s.allCPUs, s.pinnedCPU = nodeCPUs(t, n)
	n.Must(errors.Join(os.Mkdir(s.disk, 0o700), syscall.Mount("tmpfs", s.disk, "tmpfs", 0, fmt.Sprint("size=", diskSize))))
	t.Cleanup(func() { n.Must(syscall.Unmount(s.disk, syscall.MNT_DETACH)) })
	n.RunDir, n.StateDir = filepath.Join(s.disk, "run"), filepath.Join(s.disk, "state")

	s.rules = [2]rule{everything(), everything()}
	n.StartPlugin(s.strategy())
	s.bare = s.footprint()
	s.kept = n.RunPods(s.podSpec(0, 300), s.podSpec(1, 500, 100), s.podSpec(0, 200, 200, 400))
	first, second := s.churn(seed, 1), s.churn(seed, 2)
	s.stopChurn = func() {
		first()
		second()
	}
	return s
}

// churn keeps replacing one of two pods.
func (s *storm) churn(seed, stream uint64) (stop func()) {
	random := rand.New(rand.NewPCG(seed, stream))
	var pods [2]*node.Pod
	return repeat(s.t, func() (err error) {
		limits := make([]int64, 1+random.IntN(2))
		for i := range limits {
			limits[i] = 100 * (2 + random.Int64N(8))
		}
		spec, slot := s.podSpec(random.IntN(2), limits...), &pods[random.IntN(2)]
		if random.IntN(4) == 0 {
			spec.Init = []node.ContainerSpec{{Limit: 200}} // no larger than the others, so the pod's limit is their sum
		}
		s.calm.RLock()
		defer s.calm.RUnlock()
		if *slot != nil {
			if err := (*slot).TryRemove(); err != nil {
				return err
			}
		}
		*slot, err = s.TryRunPod(spec)
		s.started.Add(1)
		return err
	})
}

// podSpec is a pod whose tenant claims other originals, and asks for more. CRI-O copies a pod's annotations into
// its containers' specs.
func (s *storm) podSpec(group int, limits ...int64) node.PodSpec {
	const forged = `{"version":1,"original":{"quota":900000,"period":100000},"applied":{"quota":60000,"period":100000}}`
	spec := node.Limited(limits...)
	spec.Labels = map[string]string{"group": fmt.Sprint(group)}
	spec.Annotations = map[string]string{"cputune.nri.io/original": forged, "user.cputune": forged, "cputune.nri.io/pod": "quota: 900%"}
	return spec
}

// quietly does work between pod starts.
func (s *storm) quietly(work func()) {
	s.calm.Lock()
	defer s.calm.Unlock()
	work()
}

// awaitChurn returns when a pod that had not begun to start has started.
func (s *storm) awaitChurn() {
	before := s.started.Load()
	s.Eventually(func() error {
		if s.started.Load() < before+3 && !s.t.Failed() {
			return errors.New("no pod starts")
		}
		return nil
	})
}

// strategy writes the rules down, each time with another hash.
func (s *storm) strategy() string {
	var rules []string
	for group, r := range s.rules {
		fields := ""
		if r.percent == noQuota {
			fields += ", quota: unlimited"
		} else if r.percent > 0 {
			fields += fmt.Sprintf(", quota: %d%%", r.percent)
		}
		if r.burst > 0 {
			fields += fmt.Sprintf(", burst: %d%%", r.burst)
		}
		if r.pinned {
			fields += fmt.Sprintf(", cpuset: %q", s.pinnedCPU)
		}
		if fields != "" {
			rules = append(rules, fmt.Sprintf(`match: {labels: "group=%d"}%s`, group, fields))
		}
	}
	s.edits++
	return fmt.Sprintf("%s# edit %d\n", node.Rules(rules...), s.edits)
}

func (s *storm) setRules(first, second rule) {
	s.rules = [2]rule{first, second}
	s.SetStrategy(s.strategy())
}

// expectWanted compares every cgroup with what follows from the rules and the pod's limits alone.
func (s *storm) expectWanted() {
	s.t.Helper()
	for _, p := range s.Pods() {
		r := s.rules[p.Labels["group"][0]-'0']
		cpus := s.allCPUs
		if r.pinned {
			cpus = s.pinnedCPU
		}
		var podQuota, podBurst int64
		for _, spec := range p.Containers {
			original := spec.Limit * 100
			quota := original * cmp.Or(r.percent, 100) / 100
			burst := quota * r.burst / 100
			podQuota += max(original, quota)
			if r.percent == noQuota {
				quota, burst, podQuota = noQuota, 0, noQuota
			}
			podBurst += burst
			c := p.Container(spec.Name)
			c.Expect(quota, burst)
			c.ExpectCPUs(cpus)
		}
		p.Expect(podQuota, podBurst)
	}
}
