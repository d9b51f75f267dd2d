package node

// Orders of events that the random ones do not reach.

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/cgroup"
)

func withDaemon(t *testing.T, version int, text string, do func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, version, false, text)
		w.startDaemon()
		do(w)
	})
}

func (w *world) check(when string, p cgroup.Path, quota int64) {
	w.t.Helper()
	if got := w.kernel.Groups[p].Quota; got != quota {
		w.t.Errorf("%s: %s has quota %d, want %d", when, p, got, quota)
	}
}

func (w *world) kubeletWritesPod(p *fakePod) {
	w.must("pod write", w.kernel.Set(w.podPath(p), func(v *cgroup.Values) { v.Bandwidth = p.limit() }))
	w.notify(w.podPath(p))
}

func (w *world) checkPod(p *fakePod, tuned int64) {
	w.t.Helper()
	w.wait(time.Minute)
	w.check("settled", w.podPath(p), tuned)
	w.disable()
	w.wait(time.Minute)
	w.check("disabled", w.podPath(p), p.limit().Quota)
}

func TestTwoResizedWhileDown(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		p := w.runPod(500, 500)
		w.crash()
		p.containers[0].millis, p.containers[1].millis = 1500, 1500
		w.kubeletWritesPod(p)
		for _, c := range p.containers {
			w.must("update", w.update(c, c.request()))
		}
		w.startDaemon()
		w.checkPod(p, 600000)
	})
}

func TestTwoResizedByRestart(t *testing.T) {
	for name, millis := range map[string]int64{"up": 2000, "down": 250} {
		t.Run(name, func(t *testing.T) {
			withDaemon(t, 2, double, func(w *world) {
				p := w.runPod(1000, 1000)
				for _, c := range p.containers {
					w.stop(c)
					c.millis = millis
				}
				w.kubeletWritesPod(p)
				for _, c := range p.containers {
					w.create(c)
					w.start(c)
				}
				w.checkPod(p, 4*millis*100)
			})
		})
	}
}

// A pod's original below what its containers ask for would stop one from starting on v1.
func TestTwoResizedByRestartThenNoStart(t *testing.T) {
	withDaemon(t, 1, double, func(w *world) {
		p := w.runPod(1000, 1000)
		for i, c := range p.containers {
			w.stop(c)
			c.millis = []int64{900, 250}[i]
		}
		w.kubeletWritesPod(p)
		for _, c := range p.containers {
			w.create(c)
			w.start(c)
		}
		w.stop(p.containers[0])
		w.disable()
		w.check("disabled", w.podPath(p), 115000)
		w.crash()
		w.create(p.containers[0])
		w.start(p.containers[0])
	})
}

func TestTwoResizedSlowly(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		p := w.runPod(500, 500)
		p.containers[0].millis, p.containers[1].millis = 1500, 1500
		w.kubeletWritesPod(p)
		for _, c := range p.containers {
			w.must("update", w.update(c, c.request()))
			w.wait(kubeletWait + time.Second)
		}
		w.checkPod(p, 600000)
	})
}

// containerd sends no event when the task cannot be made, and the kubelet keeps the dead container.
func failedStart(w *world) *fakePod {
	p := w.addPod(1000)
	w.create(p.containers[0])
	w.wait(10 * time.Second)
	w.create(p.containers[0])
	w.start(p.containers[0])
	w.wait(time.Hour)
	return p
}

func TestFailedStart(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		w.checkPod(failedStart(w), 200000)
	})
}

func TestFailedStartThenDownsize(t *testing.T) {
	withDaemon(t, 2, "rules: [{name: d, quota: 200%, burst: 100%}]", func(w *world) {
		w.must("resize", w.resize(failedStart(w).containers[0], 500))
	})
}

func TestStopDuringUpdate(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		p := w.runPod(500, 500)
		c := p.containers[0]
		c.millis = 400
		w.node.Update(p.api(), w.api(c), c.request())
		w.stop(c)
		w.create(c)
		w.start(c)
		w.wait(time.Hour)
		w.disable()
		w.wait(time.Hour)
		w.must("an hour after disable", w.node.Unsettled())
	})
}

func TestStartDuringUpdate(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		p := w.addPod(500)
		c := p.containers[0]
		w.create(c)
		w.node.Update(p.api(), w.api(c), &api.LinuxResources{}) // fails, so no PostUpdate
		w.start(c)
		w.wait(time.Hour)
		w.reload("rules: [{name: d, quota: 300%}]")
		w.check("reloaded", w.levels(c)[0], 150000)
	})
}

func TestPodLoweredUnderCreated(t *testing.T) {
	withDaemon(t, 1, double, func(w *world) {
		p := w.addPod(500)
		w.create(p.containers[0])
		w.create(&fakeContainer{pod: p, name: "debug"})
		w.start(p.containers[0])
	})
}

func TestSharesChangedWhileAway(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		c := w.runPod(500).containers[0]
		c.spec.Shares = 700 // another plugin's unsolicited update: no event
		w.crash()
		w.startDaemon()
		w.check("restarted", w.levels(c)[0], 100000)
		w.checkPod(c.pod, 100000)
	})
}

func TestUnlistedOnce(t *testing.T) {
	withDaemon(t, 2, double, func(w *world) {
		p := w.runPod(500)
		w.node.Synchronize(Runtime{Name: "containerd"}, []*api.PodSandbox{p.api()}, nil) // state UNKNOWN
		w.node.Adopt()
		w.crash()
		w.startDaemon()
		w.check("restarted", w.levels(p.containers[0])[0], 100000)
	})
}

func (w *world) startWithoutRuntime() {
	w.crash()
	w.loadNode()
	w.node.SetStrategy(w.compile(), false)
}

func TestCeilingWithoutRuntime(t *testing.T) {
	withDaemon(t, 2, "rules: [{name: e, elastic: {}}]", func(w *world) {
		path := w.levels(w.runPod(500).containers[0])[0]
		w.startWithoutRuntime()
		w.node.Unattended()
		w.runFor(time.Minute, 8)
		w.check("a hog, a minute on", path, 50000)
	})
}

func TestCeilingWithoutBank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, false, "rules: [{name: e, elastic: {}}]")
		w.files = noAttrs{w.kernel}
		w.startDaemon()
		w.must("block", os.WriteFile(w.runDir+"/pods", nil, 0o600))
		c := w.runPod(500).containers[0]
		w.must("unblock", os.Remove(w.runDir+"/pods"))
		w.runFor(time.Minute, 8)
		w.check("a hog, a minute on", w.levels(c)[0], 50000)
	})
}

func TestCloseDuringUpdate(t *testing.T) {
	withDaemon(t, 2, "rules: [{name: e, elastic: {}}]", func(w *world) {
		c := w.runPod(500).containers[0]
		w.node.Update(c.pod.api(), w.api(c), c.request()) // keeps failing
		w.node.Close()
		w.check("a clean stop", w.levels(c)[0], 50000)
		w.check("a clean stop", w.podPath(c.pod), 50000)
	})
}

// racing calls before at each read of the first pod's quota.
type racing struct {
	cgroup.Files
	before func()
}

func (r *racing) Read(name string) (string, error) {
	if r.before != nil && strings.HasSuffix(name, "/podp0/cpu.max") {
		r.before()
	}
	return r.Files.Read(name)
}

func TestKubeletWritesInTheMiddleOfAReconcile(t *testing.T) {
	for turn := range 4 {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 2, false, double)
			files := &racing{Files: w.kernel}
			w.files = files
			w.startDaemon()
			p := w.runPod(1000)
			p.containers[0].millis = 500
			w.must("update", w.update(p.containers[0], p.containers[0].request()))
			reads := 0
			files.before = func() {
				if reads++; reads == turn+1 { // an init container makes it more than the sum
					w.kernel.Groups[p.cgroup].Quota = 80000
				}
			}
			for range 3 {
				w.notify(p.cgroup)
			}
			w.wait(time.Minute)
			w.check("settled", p.cgroup, 130000)
		})
	}
}

// The estimate is off, as under an init container, and the resize ends our raise.
func TestResizeThatEndsTheRaise(t *testing.T) {
	withDaemon(t, 2, "rules: [{name: short, period: 33ms}]", func(w *world) {
		p := w.runPod(10, 500) // the kernel's least quota raises the first
		w.wait(time.Minute)
		w.node.pods[string(p.cgroup)].Estimate.Quota -= 500
		w.must("resize", w.resize(p.containers[0], 1000))
		w.checkPod(p, 150000)
	})
}
