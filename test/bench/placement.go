package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// placement runs the Go benchmark of pkg/placement.
func placement(b *bench) {
	out, err := exec.Command(b.tools+"/placement.test",
		"-test.run=^$", "-test.bench=.", "-test.benchtime=300ms", fmt.Sprint("-test.count=", b.repeats)).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "ns/op") {
		b.Must(fmt.Errorf("placement.test gave no timings (%w):\n%s", err, out))
	}
	for line := range strings.Lines(string(out)) {
		var name string
		var runs, nanoseconds float64
		if _, err := fmt.Sscanf(line, "Benchmark%s %g %g ns/op", &name, &runs, &nanoseconds); err == nil {
			name, _, _ = strings.Cut(name, "-") // GOMAXPROCS
			b.record(name, took, nanoseconds/1e6)
		}
	}
}

func reportPlacement(p *page) {
	var targets []target
	for _, name := range p.cases(took) {
		targets = append(targets, atMost(name+", ms", p.median(name, took), 1))
	}
	p.table(p.cases(took), p.spread(took))
	p.targets(targets...)
}
