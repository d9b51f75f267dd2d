package node

import (
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

const double = "rules: [{name: double, quota: 200%, burst: 100%}]"

func TestStaticStrategyArmsNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, false, double)
		w.startDaemon()
		p := w.runPod(500, 250)
		w.expect(w.podPath(p), 150000, 150000)
		if w.node.timer != nil {
			t.Errorf("a timer is armed for %v", w.node.wakeAt)
		}
	})
}

func TestPodIsNotRaisedWhileItIsAContainersOnlyBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, false, double)
		w.startDaemon()
		p := w.runPod(500)
		debug := &fakeContainer{pod: p, name: "debug"}
		w.create(debug)
		w.start(debug)
		w.expect(w.podPath(p), 50000, 50000)
		w.expect(w.levels(p.containers[0])[0], 50000, 50000)
		w.expect(w.levels(debug)[0], -1, 0)
		w.stop(debug)
		w.expect(w.podPath(p), 100000, 100000)
	})
}

func TestResizeToOurOwnQuotaWhileDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2, false, double)
		w.startDaemon()
		c := w.runPod(500).containers[0]
		w.crash()
		w.must("resize", w.resize(c, 1000))
		w.startDaemon()
		w.expect(w.levels(c)[0], 200000, 200000)
		w.expect(w.podPath(c.pod), 200000, 200000)
	})
}

func TestConflictPausesRepairsForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2, false, "rules: [{name: double, quota: 200%}]")
		w.startDaemon()
		path := w.levels(w.runPod(500).containers[0])[0]
		w.wait(followUpWait)
		for i := range conflictRepairs + 1 {
			w.kernel.Groups[path].Quota = 70000
			if w.notify(path); i < conflictRepairs {
				w.expect(path, 100000, 0)
			}
		}
		w.wait(conflictPause - time.Second)
		w.expect(path, 70000, 0)
		if got := w.node.Status(report.Query{}, nil).Counters.Conflicts[strategy.FieldQuota]; got != 1 {
			t.Errorf("%d conflicts, want 1", got)
		}
		w.wait(2 * time.Second)
		w.expect(path, 100000, 0)
	})
}

// noAttrs is a kernel before 5.7.
type noAttrs struct{ cgroup.Files }

func (noAttrs) SetAttr(string, []byte) error { return os.ErrPermission }

func TestNothingChangesUntilTheOriginalsAreRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, false, double)
		w.files = noAttrs{w.kernel}
		w.startDaemon()
		w.must("block the records", os.WriteFile(w.runDir+"/pods", nil, 0o600))
		c := w.runPod(500).containers[0]
		notes := w.node.Status(report.Query{}, nil).Pods[0].Notes
		if len(w.kernel.Writes) > 0 || c.spec.Quota != 50000 ||
			!slices.ContainsFunc(notes, func(n strategy.Note) bool { return n.Reason == reasonUnrecorded }) {
			t.Fatalf("writes %v, spec %+v, notes %v", w.kernel.Writes, c.spec, notes)
		}
		w.must("unblock the records", os.Remove(w.runDir+"/pods"))
		w.wait(time.Second)
		w.expect(w.levels(c)[0], 100000, 100000)
	})
}
