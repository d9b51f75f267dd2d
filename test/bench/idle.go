package main

import (
	"math/rand/v2"
	"time"

	"github.com/cputune/cputune/test/load"
	"github.com/cputune/cputune/test/node"
)

const (
	emptyPlugin = "empty plugin"
	balloons    = "balloons"
	static      = "cputune, static"
	allElastic  = "cputune, all elastic"
	allFeatures = "cputune, every feature"

	idleCPU = "CPU, ms a minute"
	rss     = "RSS, MiB"

	idlePods = 100
)

// idleSpecs are pods of one container each.
func (b *bench) idleSpecs() []node.PodSpec {
	random := rand.New(rand.NewPCG(b.seed, 0))
	specs := make([]node.PodSpec, idlePods)
	for i := range specs {
		specs[i] = randomPod(random, 1)
	}
	specs[0].Name = "db"
	return specs
}

// idle measures one daemon, which has seen every pod start, under three strategies.
func idle(b *bench) {
	empty := b.startEmpty(node.NRISocket, "20")
	b.startCputune(node.Rules("burst: 100%"))
	b.RunPods(b.idleSpecs()...)
	b.recordIdle(map[string]*node.Process{emptyPlugin: empty, static: b.Plugin})
	b.SetStrategy(node.Rules(elasticRule))
	b.recordIdle(map[string]*node.Process{allElastic: b.Plugin})
	b.SetStrategy(everyFeature())
	b.recordIdle(map[string]*node.Process{allFeatures: b.Plugin})
}

func idleKoordlet(b *bench) {
	if b.koordlet != "" {
		b.idlePeer(koordlet, func() *node.Process { return b.startKoordlet(koordletBurst) })
	}
}

func idleBalloons(b *bench) {
	if b.balloons != "" {
		b.idlePeer(balloons, b.startBalloons)
	}
}

// idlePeer has a node to itself, as the agents would fight over the same pods.
func (b *bench) idlePeer(name string, start func() *node.Process) {
	peer := start()
	b.RunPods(b.idleSpecs()...)
	b.recordIdle(map[string]*node.Process{name: peer})
}

func (b *bench) recordIdle(agents map[string]*node.Process) {
	time.Sleep(shortened(b.options, 5*time.Second))
	for range b.repeats {
		before, start := map[string]time.Duration{}, time.Now()
		for name, p := range agents {
			before[name] = b.cpuTime(p)
		}
		time.Sleep(shortened(b.options, 10*time.Second))
		for name, p := range agents {
			b.record(name, idleCPU, load.Millis(b.cpuTime(p)-before[name])/time.Since(start).Minutes())
			b.record(name, rss, b.memory(p, "VmRSS"))
		}
	}
}

func reportIdle(p *page) {
	p.table([]string{emptyPlugin, static, allElastic, allFeatures, balloons, koordlet},
		p.spread(idleCPU), p.spread(rss))
	p.targets(
		atMost("RSS, every feature ÷ balloons", p.ratio(allFeatures, balloons, rss), 0.5),
		atMost("RSS, every feature ÷ koordlet", p.ratio(allFeatures, koordlet, rss), 0.25),
		atMost("RSS, every feature, MiB", p.median(allFeatures, rss), 21),
		// A timer that fired once a second would cost several ms.
		atMost("CPU, static − empty plugin, ms a minute", p.median(static, idleCPU)-p.median(emptyPlugin, idleCPU), 1),
		atMost("CPU, all elastic ÷ koordlet", p.ratio(allElastic, koordlet, idleCPU), 1./100),
		atMost("CPU, every feature ÷ koordlet", p.ratio(allFeatures, koordlet, idleCPU), 1./40),
	)
}
