package node

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/report"
)

const period = cgroup.DefaultPeriod * time.Microsecond

// run lets each container use up to its demand, in CPUs, for one period. The
// node's CPUs are not a bound here.
func (w *world) run(demand func(*fakeContainer) float64) {
	for _, c := range w.containers() {
		g := w.group(c)
		used := time.Duration(min(demand(c), g.Bandwidth.CPUs()) * float64(period))
		g.Usage += used
		w.kernel.Groups[cgroup.Root].Usage += used
	}
	w.wait(period)
}

func (w *world) runFor(d time.Duration, cpus float64) {
	for range d / period {
		w.run(func(*fakeContainer) float64 { return cpus })
	}
}

// Over any window T a container uses at most base × (T + 2 × credit), its
// start-up credit, and a period at the ceiling, through reloads and restarts.
func TestElasticKeepsItsBound(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			credit, startup := pick(r, 0, time.Second, 3*time.Second, 10*time.Second), pick(r, time.Second, 5*time.Second)
			w := newWorld(t, 1+r.IntN(2), false, "rules: [{name: e, elastic: {ceiling: "+pick(r, "150%", "300%", "1000%")+
				", credit: "+credit.String()+", startupCredit: "+startup.String()+"}}]")
			w.say("seed %d: %s", seed, w.strategy)
			w.startDaemon()
			g := w.group(w.runPod(500).containers[0])
			const base = 0.5
			allowed := base*(2*credit+startup).Seconds() + g.Bandwidth.CPUs()*period.Seconds()
			var demand, excess, most float64 // excess is the most of any window that ends now
			for i := range 1000 {
				if i == 0 || r.IntN(60) == 0 {
					demand = pick(r, 0, 0, 0.4, 0.6, 1, 8, 8)
				}
				switch r.IntN(150) {
				case 0:
					w.node.SetStrategy(w.compile(), false)
				case 1:
					w.node.Close()
					fallthrough
				case 2:
					w.crash()
					w.startDaemon()
				}
				before := g.Usage
				w.run(func(*fakeContainer) float64 { return demand })
				excess = max(excess+(g.Usage-before).Seconds()-base*period.Seconds(), 0)
				most = max(most, excess)
			}
			if most > allowed {
				w.fail("used %.2f CPU seconds above the base in one window, of %.2f allowed", most, allowed)
			}
		})
	}
}

func TestElasticDropsAHogOnceAndChargesDowntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, false, "rules: [{name: e, elastic: {}}]")
		w.startDaemon()
		p := w.runPod(500)
		pod, ctr := w.podPath(p), w.levels(p.containers[0])[0]

		w.wait(followUpWait)
		w.kernel.Writes, w.kernel.UsageReads = nil, 0
		w.runFor(time.Minute, 0.45)
		// The node every 2 s, and on every other wake-up the container.
		if len(w.kernel.Writes) > 0 || w.kernel.UsageReads > 30+15 {
			w.fail("within its limit: %d reads, and writes %v", w.kernel.UsageReads, w.kernel.Writes)
		}
		w.runFor(4500*time.Millisecond, 8)
		w.expect(ctr, 150000, 0)
		w.runFor(5*time.Minute, 8)
		w.expect(ctr, 50000, 0)
		w.expect(pod, 50000, 0)
		if len(w.kernel.Writes) != 2 {
			w.fail("a steady hog: writes %v", w.kernel.Writes)
		}
		w.runFor(10*time.Second, 0)
		w.expect(ctr, 150000, 0)

		w.runFor(time.Hour/10, 0)
		w.crash()
		w.runFor(20*time.Second, 8)
		w.startDaemon()
		w.expect(ctr, 50000, 0)
	})
}

func TestBusyNodeWithholdsWithoutOscillating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2, false, "rules: [{name: e, elastic: {credit: unlimited}}]")
		w.startDaemon()
		for range 20 {
			w.runPod(200)
		}
		// At their ceilings they want 12 of the 8 CPUs, and at their bases 4.
		for r, end := rand.New(rand.NewPCG(1, 4)), time.Now().Add(5*time.Minute); time.Now().Before(end); {
			w.kernel.Groups[cgroup.Root].Usage += time.Duration(r.Int64N(int64(time.Second))) // the system's share
			w.runFor(2*time.Second, 8)
			if time.Until(end) > 4*time.Minute {
				w.kernel.Writes = nil // a few return as the samples vary
			}
		}
		var given float64
		for _, c := range w.containers() {
			given += w.group(c).Bandwidth.CPUs()
		}
		if len(w.kernel.Writes) > 0 || given > 0.8*testCPUs+0.01 || given < 4.5 {
			w.fail("quotas add up to %.1f CPUs, with later writes %v", given, w.kernel.Writes)
		}
		w.runFor(30*time.Second, 0)
		for _, c := range w.containers() {
			w.expect(w.levels(c)[0], 60000, 0)
		}
	})
}

func TestDisabledNodeIsNotBusy(t *testing.T) {
	withDaemon(t, 2, "rules: [{name: e, elastic: {}}]", func(w *world) {
		w.runPod(500)
		w.runFor(5*time.Second, 0.4)
		log, lines := observer.New(zap.InfoLevel)
		w.node.Log = zap.New(log)
		w.disable()
		if busy := w.node.Status(report.Query{}, nil).Busy; busy != nil {
			w.fail("the status has a load: %+v", busy)
		}
		if w.runFor(5*time.Second, 0.4); lines.FilterMessageSnippet("busyAbove").Len() > 0 {
			w.fail("logged %v", lines.All())
		}
	})
}
