package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/cputune/cputune/test/node"
)

const (
	files         = "descriptors"
	watches       = "inotify watches"
	goroutines    = "goroutines"
	records       = "records"
	replaced      = "pods replaced"
	reloads       = "reloads"
	failedResizes = "failed resizes"

	soakPods = 30
	// soakReadings are taken in each quarter of the soak.
	soakReadings = 15
)

func quarter(i int) string { return fmt.Sprint("quarter ", i+1) }

// soak replaces a pod about every two seconds, and resizes, restarts, reloads
// and scrapes in between. Readings are taken under one strategy, with as many
// pods and containers each time, so that any growth is a leak.
func soak(b *bench) {
	random := rand.New(rand.NewPCG(b.seed, 0))
	newPod := func() *node.Pod { return b.RunPod(randomPod(random, 1)) }
	b.startCputune(everyFeature(), "--metrics-per-container")
	pods := make([]*node.Pod, soakPods)
	for i := range pods {
		pods[i] = newPod()
	}
	start, turn, refused := time.Now(), 0, 0
	for reading := range 4 * soakReadings {
		for time.Since(start) < b.soak*time.Duration(reading+1)/(4*soakReadings) {
			turn++
			i := random.IntN(len(pods))
			pods[i].Remove()
			pods[i] = newPod()
			switch other := pick(random, pods...).App(); turn % 4 {
			case 0:
				// The kubelet never resizes to the limit that a container has.
				limits := slices.DeleteFunc([]int64{150, 300, 600}, func(limit int64) bool { return limit == other.Limit })
				if err := <-other.StartResize(other.Request, pick(random, limits...)); err != nil {
					refused++
					fmt.Fprintf(os.Stderr, "%v\n%s", err, b.Cputune("explain", "--sample", "0", other.Pod.String()))
				}
			case 1:
				other.Restart()
			default:
				b.SetStrategy(pick(random, everyFeature(), node.Rules(), randomRules(random.Uint64(), 50, 150)) + fmt.Sprintln("# turn", turn))
				b.scrape()
			}
			time.Sleep(2 * time.Second)
		}
		b.SetStrategy(everyFeature() + fmt.Sprintln("# reading", reading))
		open, watched := b.descriptors(b.Plugin)
		name, counters, memory := quarter(reading/soakReadings), b.Brief().Counters, b.memory(b.Plugin, "VmRSS")
		b.record(name, rss, memory)
		for measure, value := range map[string]int{
			files: open, watches: watched, goroutines: counters.Goroutines, records: counters.Records,
			replaced: turn, failedResizes: refused, reloads: int(counters.Reloads),
		} {
			b.record(name, measure, float64(value))
		}
		fmt.Fprintf(os.Stderr, "  %v: %.1f MiB, %d descriptors, %d watches, %d goroutines\n",
			time.Since(start).Round(time.Second), memory, open, watched, counters.Goroutines)
	}
}

func reportSoak(p *page) {
	if len(p.values(quarter(3), failedResizes)) == 0 {
		p.err = errors.New("the soak did not reach its last quarter")
		return
	}
	total := func(measure string) column {
		return column{measure + " so far", func(name string) string { return figure(slices.Max(p.values(name, measure))) }}
	}
	p.table(p.cases(rss), total(replaced), total(reloads), p.spread(rss), p.spread(files), p.spread(watches), p.spread(goroutines), p.spread(records))
	targets := []target{atMost(failedResizes, slices.Max(p.values(quarter(3), failedResizes)), 0)}
	for _, measure := range []string{rss, files, watches, goroutines, records} {
		// The first quarter holds the warm-up. Peaks are compared, as usage counters are opened only once they are read.
		growth := slices.Max(p.values(quarter(3), measure)) / slices.Max(p.values(quarter(1), measure))
		targets = append(targets, atMost("peak "+withoutUnit(measure)+", last quarter ÷ second", growth, 1.1))
	}
	p.targets(targets...)
}
