package metrics

import (
	"slices"
	"strings"

	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

// noRule labels what no rule sets anything for.
const noRule = "(none)"

// rule is the series of one rule.
type rule struct {
	container, pod report.Stat // only ever grow

	containers, elastic int
	outOfCredit, busy   int
	credit, fullCredit  float64 // seconds left, and seconds when full
}

// ruleTotals adds up what each cgroup counted between scrapes. A plain sum of
// live cgroups would fall when a pod goes, and rate() would take that for a reset.
type ruleTotals struct {
	rules     map[string]rule
	last      map[string]report.Stat // by cgroup
	hash      string
	connected bool
}

// advance returns each rule's series. The result is never changed afterwards.
func (t *ruleTotals) advance(s *report.Status) map[string]rule {
	rules := make(map[string]rule, len(t.rules))
	for name, r := range t.rules {
		rules[name] = rule{container: r.container, pod: r.pod}
	}
	seen := make(map[string]report.Stat, len(t.last))
	count := func(total *report.Stat, l *report.Level) {
		if l.Stat == nil {
			return
		}
		seen[l.Cgroup] = *l.Stat
		// A cgroup that is new to us while the last scrape saw every cgroup
		// is new to the node. Any other has a past that is not ours to count.
		if before, known := t.last[l.Cgroup]; known || t.connected {
			*total = total.Plus(l.Stat.Since(before))
		}
	}
	for i := range s.Pods {
		pod := &s.Pods[i]
		var sources []strategy.Source
		for j := range pod.Containers {
			c := &pod.Containers[j]
			sources = append(sources, c.Sources...)
			name := ruleOf(c.Sources)
			r := rules[name]
			count(&r.container, &c.Level)
			r.addContainer(c.Elastic)
			rules[name] = r
		}
		name := ruleOf(sources)
		r := rules[name]
		count(&r.pod, &pod.Level)
		rules[name] = r
	}
	if s.Strategy.Hash != t.hash {
		for name, r := range rules {
			if r.containers == 0 {
				delete(rules, name) // it may be gone from the strategy
			}
		}
	}
	*t = ruleTotals{rules: rules, last: seen, hash: s.Strategy.Hash, connected: s.Connected}
	return rules
}

func (r *rule) addContainer(e *report.Elastic) {
	r.containers++
	if e == nil {
		return
	}
	r.elastic++
	switch e.AtBase {
	case report.AtBaseCredit:
		r.outOfCredit++
	case report.AtBaseBusy:
		r.busy++
	}
	if !e.Unlimited {
		r.credit += max(e.CreditLeft, 0)
		r.fullCredit += e.Credit
	}
}

// ruleOf names the one rule that has most say in throttling. An annotation
// counts for the rule that allows it: its key is the tenant's to choose.
func ruleOf(sources []strategy.Source) string {
	for _, field := range []strategy.Field{
		strategy.FieldElastic, strategy.FieldQuota, strategy.FieldOverrides, strategy.FieldBatch,
		strategy.FieldCpuset, strategy.FieldPeriod, strategy.FieldBurst, strategy.FieldNormalization,
	} {
		if i := slices.IndexFunc(sources, func(s strategy.Source) bool {
			return s.Field == field && !strings.HasPrefix(s.Rule, "cputune.nri.io/")
		}); i >= 0 {
			return sources[i].Rule
		}
	}
	return noRule
}

// statSeries is one of a cgroup's counters as a metric.
type statSeries struct {
	name, help string
	value      func(report.Stat) float64
}

func allStatSeries() []statSeries {
	return []statSeries{
		{"periods_total", "CFS periods with work to run", func(s report.Stat) float64 { return float64(s.Periods) }},
		{"throttled_periods_total", "CFS periods that ran out of quota", func(s report.Stat) float64 { return float64(s.Throttled) }},
		{"throttled_seconds_total", "Time spent throttled", func(s report.Stat) float64 { return float64(s.ThrottledTime) / 1e6 }},
		{"bursts_total", "CFS periods that used kernel burst", func(s report.Stat) float64 { return float64(s.Bursts) }},
		{"burst_seconds_total", "CPU time taken from kernel burst", func(s report.Stat) float64 { return float64(s.BurstTime) / 1e6 }},
		{"usage_seconds_total", "CPU time used", func(s report.Stat) float64 { return float64(s.Usage) / 1e6 }},
	}
}

func writeRules(p *page, rules map[string]rule) {
	for _, series := range allStatSeries() {
		p.counter("rule_"+series.name, series.help+", by rule and cgroup level.")
		for name, r := range sorted(rules) {
			p.add(series.value(r.container), "rule", name, "level", "container")
			p.add(series.value(r.pod), "rule", name, "level", "pod")
		}
	}
	p.gauge("rule_containers", "Live containers.")
	elastic := map[string]rule{}
	for name, r := range sorted(rules) {
		p.add(float64(r.containers), "rule", name)
		if r.elastic > 0 {
			elastic[name] = r
		}
	}
	p.gauge("rule_elastic_containers", "Elastic containers: at the ceiling, or why they are at the base.")
	for name, r := range sorted(elastic) {
		p.add(float64(r.elastic-r.outOfCredit-r.busy), "rule", name, "state", "ceiling")
		p.add(float64(r.outOfCredit), "rule", name, "state", report.AtBaseCredit)
		p.add(float64(r.busy), "rule", name, "state", report.AtBaseBusy)
	}
	p.gauge("rule_credit_left_seconds", "Credit left, summed over containers, in seconds of their base quota.")
	for name, r := range sorted(elastic) {
		p.add(r.credit, "rule", name)
	}
	p.gauge("rule_credit_seconds", "Credit of full banks, summed over containers.")
	for name, r := range sorted(elastic) {
		p.add(r.fullCredit, "rule", name)
	}
}
