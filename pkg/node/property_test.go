package node

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/cgroup"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomStrategy(r *rand.Rand) string {
	var rules []string
	for i := range r.IntN(4) {
		fields := []string{fmt.Sprint("name: r", i)}
		for _, choices := range [][]string{
			{"match: {containers: [c0]}", "match: {containers: [c1]}", "match: {pods: [p0]}"},
			{"quota: 200%", "quota: 50%", "quota: 133%", "quota: 1500m", "quota: unlimited", "quota: ignore"},
			{"burst: 100%", "burst: 30%", "burst: 1000%", "burst: 20ms"},
			{"period: 10ms", "period: 33ms", "period: 1s", "elastic: {}", "elastic: {ceiling: 150%}", `cpuset: "2-3"`, `cpuset: "6-9"`},
		} {
			if r.IntN(2) == 0 {
				fields = append(fields, pick(r, choices...))
			}
		}
		if len(fields) == 1 || len(fields) == 2 && strings.HasPrefix(fields[1], "match") {
			fields = append(fields, "burst: 50%")
		}
		rules = append(rules, "{"+strings.Join(fields, ", ")+"}")
	}
	return "rules: [" + strings.Join(rules, ", ") + "]\n" + pick(r, "", "", "node: {normalization: 1.2}")
}

func randomLimit(r *rand.Rand) int64 { return pick[int64](r, 10, 250, 500, 1000, 2000, 3000) }

// step does one random thing to the world.
func (w *world) step(r *rand.Rand) {
	c := pick(r, w.containers()...)
	w.wait(pick(r, 0, followUpWait))
	switch choice := r.IntN(12); {
	case choice < 2:
		w.reload(randomStrategy(r))
	case choice == 2 && w.node == nil:
		w.startDaemon()
	case choice == 2:
		if w.crash(); r.IntN(3) == 0 {
			w.say("the run directory is wiped")
			w.must("wipe", os.RemoveAll(w.runDir))
		}
		if r.IntN(2) == 0 {
			w.startDaemon()
		}
	case choice == 3 && w.node != nil:
		w.daemonReload()
	case c.id == "":
		w.create(c)
	case !c.running:
		w.start(c)
	case choice == 4:
		w.stop(c)
	case choice == 5 && w.node != nil:
		w.say("memory update of %s/%s", c.pod.name, c.name)
		w.must("update", w.update(c, pick(r, c.request(), &api.LinuxResources{})))
	case c.millis > 0 && !slices.ContainsFunc(c.pod.containers, func(c *fakeContainer) bool { return c.id != "" && !c.running }):
		w.tryResize(c, randomLimit(r))
	}
}

// tryResize resizes, except in the two documented cases where the kernel
// refuses the kubelet before the daemon hears of it.
func (w *world) tryResize(c *fakeContainer, millis int64) {
	pod := w.kernel.Groups[w.podPath(c.pod)]
	if millis == c.millis || w.node == nil && (millis < c.millis || c.spec.Burst > millis*100 || pod.Bandwidth != c.pod.limit() || w.group(c).Bandwidth != limit(c.millis)) ||
		w.kernel.Version == 1 && !pod.Limited() && c.pod.limit().Limited() && w.group(c).Quota > c.pod.limit().Quota-(c.millis-millis)*100 {
		return
	}
	w.must("the resize fails", w.resize(c, millis))
	w.wait(kubeletLead)
}

// Whatever happened, no write is refused, every container starts, and the end
// state is that of a fresh node with the same strategy and originals.
func TestEndStateDependsOnlyOnStrategyAndOriginals(t *testing.T) {
	for seed := range uint64(400) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			version := 1 + r.IntN(2)
			w := newWorld(t, version, version == 2 && r.IntN(2) == 0, "")
			w.kernel.Burst = r.IntN(8) > 0
			w.say("seed %d", seed)
			w.reload(randomStrategy(r))
			w.addPod(randomLimit(r))
			w.addPod(randomLimit(r), pick(r, randomLimit(r), randomLimit(r), 0))
			w.startDaemon()
			for range 40 {
				w.step(r)
			}
			if w.node == nil {
				w.startDaemon()
			}
			for _, c := range w.containers() {
				if c.id != "" && !c.running {
					w.start(c)
				}
			}
			w.wait(conflictPause + time.Second)
			w.compare("a fresh node", w.twin(true))

			written := len(w.kernel.Writes)
			w.node.SetStrategy(w.compile(), false)
			if w.wait(time.Minute); len(w.kernel.Writes) > written {
				w.fail("a settled node wrote %v", w.kernel.Writes[written:])
			}

			w.disable()
			w.compare("a node without cputune", w.twin(false))
			for _, c := range w.containers() {
				if c.running {
					w.must("replay", w.writeSpec(c, c.spec))
				}
			}
			w.compare("a node without cputune, once the specs are replayed", w.twin(false))
			if len(w.kernel.Refused) > 0 || len(w.watches) > 0 || w.node.Records.Len() > 0 {
				w.fail("refused: %v; left: %v and %d records", w.kernel.Refused, w.watches, w.node.Records.Len())
			}
		})
	}
}

// twin returns a world in which the same containers have just been started.
func (w *world) twin(withDaemon bool) *world {
	twin := newWorld(w.t, w.kernel.Version, w.crun, w.strategy)
	if twin.kernel.Burst = w.kernel.Burst; withDaemon {
		twin.startDaemon()
	}
	for _, p := range w.pods {
		var limits []int64
		for _, c := range p.containers {
			limits = append(limits, c.millis)
		}
		for i, c := range twin.addPod(limits...).containers {
			if p.containers[i].running {
				twin.create(c)
				twin.start(c)
			}
		}
	}
	twin.crash()
	return twin
}

func (w *world) compare(what string, other *world) {
	w.t.Helper()
	got, want := w.held(), other.held()
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] != want[name] {
			w.fail("%s holds %s, but %s holds %s", name, got[name], what, want[name])
		}
	}
}

func (w *world) expect(p cgroup.Path, quota, burst int64) {
	w.t.Helper()
	if got := w.kernel.Groups[p]; got.Quota != quota || got.Burst != burst {
		w.fail("%s has quota %d and burst %d, want %d and %d", p, got.Quota, got.Burst, quota, burst)
	}
}
