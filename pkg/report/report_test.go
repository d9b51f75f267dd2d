package report_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/report/reporttest"
	"github.com/cputune/cputune/pkg/strategy"
)

var update = flag.Bool("update", false, "rewrite testdata")

// sampled is the node after a second in which only kube-system/dns ran, throttled by its pod.
func sampled() *report.Status {
	before, s := reporttest.Node(), reporttest.Node()
	s.Time = s.Time.Add(time.Second)
	dns := &s.Pods[3]
	*dns.Stat = dns.Stat.Plus(report.Stat{Periods: 10, Throttled: 7})
	*dns.Containers[0].Stat = dns.Containers[0].Stat.Plus(report.Stat{Periods: 10, Usage: 190000})
	s.Measure(&before)
	return &s
}

// proposed is the node with a proposal that changes nothing but shop/web's proxy.
func proposed() *report.Status {
	s := reporttest.Node()
	for i := range s.Pods {
		pod := &s.Pods[i]
		pod.Proposed = new(pod.Wanted)
		for j := range pod.Containers {
			c := &pod.Containers[j]
			c.Proposed, c.ProposedBaseQuota, c.ProposedElastic, c.ProposedSources = new(c.Wanted), c.BaseQuota, c.Elastic, c.Sources
		}
	}
	// A proposal has full banks.
	s.Pods[1].Proposed.Quota, s.Pods[1].Containers[0].Proposed.Quota = 150000, 150000
	// And it suppresses no batch work.
	hog := &s.Pods[1].Containers[0]
	hog.Batch, hog.Wanted.CPUs = true, cpuset.Of(7)
	hog.Sources = append(hog.Sources, strategy.Source{Field: strategy.FieldBatch, Value: "true"})
	hog.ProposedSources = hog.Sources

	proxy := &s.Pods[0].Containers[1]
	s.Pods[0].Proposed.Quota, proxy.Proposed.Quota, proxy.ProposedBaseQuota = 175000, 25000, 25000
	proxy.ProposedSources = []strategy.Source{{Field: strategy.FieldQuota, Value: "250%", Rule: "proxies", File: "/tmp/new.yaml", Line: 4}}
	proxy.ProposedNotes = proxy.Notes
	return &s
}

func TestPages(t *testing.T) {
	troubled := report.Status{Node: "worker-1", Version: "v1.0.0", Machine: report.Machine{CgroupVersion: 1}, Disabled: "/var/lib/cputune/disabled",
		CPUs:     reporttest.Node().CPUs,
		Strategy: report.Strategy{Path: "/etc/cputune/strategy.yaml", Error: "strategy.yaml:3: first\nstrategy.yaml:8: second"}}
	for name, got := range map[string]string{
		"status":   report.Overview(sampled(), report.View{}),
		"watch":    report.Overview(sampled(), report.View{ByThrottling: true}),
		"map":      report.Overview(sampled(), report.View{CPUMap: true}),
		"troubled": report.Overview(&troubled, report.View{}),
		"explain":  report.Explain(sampled()),
		"plan":     report.Plan(proposed()),
	} {
		path := filepath.Join("testdata", name+".txt")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); if this is right, run with -update:\n%s", path, err, got)
		}
	}
}

func TestUnsupportedBurstIsNotOff(t *testing.T) {
	s := reporttest.Node()
	s.Machine.KernelBurst = false
	if got := report.Explain(&s); !strings.Contains(got, "unsupported") || strings.Contains(got, " off\n") {
		t.Error(got)
	}
}

func TestSinceSurvivesACgroupMadeAnew(t *testing.T) {
	if got := (report.Stat{Periods: 3}).Since(report.Stat{Periods: 900}); got.Periods != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestTextFromPodsStaysText(t *testing.T) {
	pages := func(text string) string {
		s := proposed()
		s.Strategy.Observe = true
		for i := range s.Pods {
			pod := &s.Pods[i]
			pod.Name, pod.UID = text, text
			pod.Changes = []report.Change{{Container: text, Rule: text}}
			for j := range pod.Containers {
				c := &pod.Containers[j]
				c.Name, c.Sharing, c.Notes = text, []string{text}, []strategy.Note{{Text: text}}
				c.Sources = []strategy.Source{{Field: strategy.FieldQuota, Value: text, Rule: text}}
				c.ProposedSources, c.ProposedNotes = c.Sources, c.Notes
			}
		}
		return report.Overview(s, report.View{}) + report.Overview(s, report.View{CPUMap: true}) + report.Explain(s)
	}
	lines := strings.Count(pages("plain"), "\n")
	rapid.Check(t, func(t *rapid.T) {
		got := pages(rapid.String().Draw(t, "text") + "\x1b[2J\r\n\t\u009b\u202e\x9b%s")
		if n := strings.Count(got, "\n"); n != lines {
			t.Fatalf("%d lines, want %d", n, lines)
		}
		for _, r := range got {
			if r != '\n' && !unicode.IsPrint(r) {
				t.Fatalf("%q reached the terminal", r)
			}
		}
		if strings.Contains(got, "\x9b%s") {
			t.Fatal("a raw CSI byte reached the terminal")
		}
	})
}
