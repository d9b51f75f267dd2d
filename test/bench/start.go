package main

import (
	"math/rand/v2"

	"github.com/cputune/cputune/test/node"
)

const (
	// control shows what the method makes of no difference.
	control = "another empty plugin"
	tuned   = "cputune"
)

// startJobs give each agent a node to itself, as they would fight over the same pods.
func startJobs() []job {
	return []job{
		{"start-control", false, func(b *bench) {
			b.startEmpty(node.NRISocket, agentIndex)
			b.timeStarts(control)
		}},
		{"start", false, func(b *bench) {
			b.startCputune(node.Rules("burst: 100%, " + elasticRule))
			b.timeStarts(tuned)
		}},
		{"start-balloons", false, func(b *bench) {
			if b.balloons != "" {
				b.startBalloons()
				b.timeStarts(balloons)
			}
		}},
		{"start-koordlet", true, func(b *bench) {
			if b.koordlet != "" {
				b.startKoordlet(koordletBurst)
				b.timeStarts(koordlet)
			}
		}},
	}
}

// timeStarts fills the node, one pod at a time.
func (b *bench) timeStarts(name string) {
	probes, random := b.surroundAgent(node.NRISocket), rand.New(rand.NewPCG(b.seed, 0))
	for range shortened(b.options, 100) {
		b.RunPod(randomPod(random, 3))
	}
	b.recordStarts(name, probes)
}

func reportStart(p *page) {
	p.startsTable([]string{control, tuned, balloons, koordlet})
	p.targets(atMost("added to a start, p99, ms", p.added(tuned, 99), 1))
}
