package node

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/report"
)

// counted notes what the daemon reads, and how often it stores a record.
type counted struct {
	cgroup.Files
	reads []string
	saves int
}

func (c *counted) Read(name string) (string, error) {
	c.reads = append(c.reads, name)
	return c.Files.Read(name)
}

func (c *counted) SetAttr(dir string, value []byte) error {
	c.saves++
	return c.Files.SetAttr(dir, value)
}

func TestStartWaitsForOneRecordAndForNoOtherContainer(t *testing.T) {
	for _, rule := range []string{"burst: 100%", "quota: 200%, burst: 50%", "quota: 150%, elastic: {}", "quota: unlimited"} {
		for _, version := range []int{1, 2} {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, version, false, "rules: [{name: all, "+rule+"}]")
				files := &counted{Files: w.kernel}
				w.files = files
				w.say("%s", rule)
				w.startDaemon()
				p := w.addPod(500, 250)
				for _, c := range p.containers {
					files.reads, files.saves = nil, 0
					w.create(c)
					if w.start(c); files.saves != 1 {
						w.fail("the record was stored %d times", files.saves)
					}
				}
				if slices.ContainsFunc(files.reads, func(name string) bool { return strings.Contains(name, p.containers[0].id) }) {
					w.fail("the second container waited for reads of the first: %v", files.reads)
				}
			})
		}
	}
}

func TestWriteJustAfterAStartIsRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2, false, double)
		w.startDaemon()
		path := w.levels(w.runPod(500).containers[0])[0]
		w.kernel.Groups[path].Quota = 150000
		w.notify(path)
		w.wait(99 * time.Millisecond)
		w.expect(path, 100000, 100000)
	})
}

func TestCrashJustAfterAStartLosesNothing(t *testing.T) {
	const rules = "rules: [{name: e, quota: 200%, burst: 100%, elastic: {}}]"
	t.Run("originals", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 1, false, rules)
			w.startDaemon()
			w.runPod(500, 250)
			w.startWithoutRuntime()
			w.node.TrustRecords()
			w.node.SetStrategy(nil, true)
			w.compare("a node without cputune", w.twin(false))
		})
	})
	t.Run("use", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 1, false, rules)
			w.startDaemon()
			w.runPod(500)
			w.crash()
			w.runFor(20*time.Second, 8)
			w.startDaemon()
			if got := w.node.Status(report.Query{}, nil).Pods[0].Containers[0].Elastic; got.AtBase != report.AtBaseCredit {
				w.fail("use while the daemon was down is not charged: %+v", got)
			}
		})
	})
}

func TestFollowUpAheadOfAReloadIsNoRepair(t *testing.T) {
	withDaemon(t, 2, "rules: [{name: all, quota: 200%}]", func(w *world) {
		p := w.runPod(500)
		survey := w.node.Survey
		w.node.Survey = func() (Machine, error) {
			w.wait(followUpWait) // the new policy is in force, and has reached no pod
			return survey()
		}
		w.reload("rules: [{name: all, quota: 300%}]")
		s := w.node.Status(report.Query{Namespace: "shop", Pod: p.name}, nil)
		changes := s.Pods[0].Changes
		if last := changes[len(changes)-1]; last.New != "150000" || last.Cause != string(causeReload) || s.Counters.Repairs > 0 {
			w.fail("%d repairs, and the changes %+v", s.Counters.Repairs, changes)
		}
	})
}
