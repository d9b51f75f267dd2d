package strategy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// dice makes strategies, annotations and containers from a fixed seed.
type dice struct{ *rand.Rand }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

// fields gives each key one of its values, or leaves it out.
func (d dice) fields(keys ...[]string) string {
	fields := []string{"threadHints: false"}
	for _, key := range keys {
		if d.IntN(2) == 0 {
			fields = append(fields, key[0]+": "+pick(d, key[1:]...))
		}
	}
	return strings.Join(fields, ", ")
}

func (d dice) tuning() string {
	return d.fields(
		[]string{"quota", "1%", fmt.Sprint(1+d.IntN(10000), "%"), fmt.Sprint(1+d.IntN(20000), "m"), "8192000m", "unlimited", "ignore"},
		[]string{"burst", "0%", fmt.Sprint(d.IntN(200), "%"), "10000%", fmt.Sprint(d.IntN(2000), "ms"), "ignore"},
		[]string{"elastic", "{}", fmt.Sprintf("{ceiling: %d%%, credit: 3s}", 101+d.IntN(9900)), "ignore"},
	)
}

func (d dice) rule() string {
	return d.tuning() + strings.TrimPrefix(d.fields(
		[]string{"period", "10ms", "1s", fmt.Sprint(10000+d.IntN(990000), "us"), "ignore"},
		[]string{"cpuset", "{exclusive: true}", "shared"},
		[]string{"batch", "true"},
	), "threadHints: false")
}

func (d dice) node() string {
	return "node: {normalization: " + pick(d, "ignore", "ignore", "0.1", "1.2", "10") + "}\n"
}

func (d dice) annotations() map[string]string {
	return map[string]string{
		podAnnotation: "{" + d.tuning() + "}",
		burstAnnotation: fmt.Sprintf(`{"policy":%q,"cfsQuotaBurstPercent":%d}`,
			pick(d, "", "none", "auto", "cpuBurstOnly", "cfsQuotaBurstOnly"), d.IntN(2000)),
	}
}

func (d dice) facts() Facts {
	f := limited(pick(d, -1, 0, 1000, 1000+d.Int64N(1e6), 1000+d.Int64N(1e6), 1<<44-1-d.Int64N(1e13), math.MaxInt64))
	f.Original.Period = new(pick[uint64](d, 100000, 100000, 1000, 1e6))
	f.NodeCPUs, f.Exclusive, f.KubeletPinned = 1+d.IntN(512), d.IntN(8) == 0, d.IntN(8) == 0
	return f
}

func forSeeds(property func(dice)) {
	for seed := range uint64(2000) {
		property(dice{rand.New(rand.NewPCG(seed, 1))})
	}
}

// inForce returns the highest quota that a decision leads to, in CPUs.
func inForce(d Decision, f Facts) (cpus float64, period int64) {
	quota, period := bandwidth(f.Original)
	if d.CPU.Quota != nil {
		quota, period = bandwidth(d.CPU)
	}
	if d.Elastic != nil {
		quota = d.Elastic.Ceiling
	}
	if quota == noQuota {
		return math.Inf(1), period
	}
	return float64(quota) / float64(period), period
}

// refusal says why tg_set_cfs_bandwidth would return EINVAL, or returns "".
func refusal(d Decision, f Facts) string {
	quota, period := bandwidth(f.Original)
	if (d.CPU.Quota == nil) != (d.CPU.Period == nil) {
		return "quota and period are not set together"
	}
	if d.CPU.Quota != nil {
		quota, period = *d.CPU.Quota, int64(*d.CPU.Period)
	}
	if quota == -1 || d.CPU.Quota == nil && quota == noQuota {
		if d.CPU.Burst != nil || d.Elastic != nil {
			return "burst or elastic without a quota"
		}
		return ""
	}
	ceiling, burst := quota, int64(0)
	if d.Elastic != nil {
		ceiling = d.Elastic.Ceiling
	}
	if d.CPU.Burst != nil {
		burst = int64(*d.CPU.Burst)
	}
	switch {
	case period < 1000 || period > 1e6 || quota < 1000:
		return "quota or period out of range"
	case burst < 0 || burst > quota || ceiling+burst >= 1<<44:
		return "too much quota or burst"
	case d.Elastic != nil && (ceiling <= quota || ceiling > int64(f.NodeCPUs)*period):
		return "the ceiling is out of range"
	}
	return ""
}

func TestTheKernelAcceptsEveryDecision(t *testing.T) {
	forSeeds(func(d dice) {
		text := d.node() + rules(d.rule(), d.rule()+pick(d, "", ", overrides: {maxQuota: 10000%}"))
		c, f := app(d.annotations()), d.facts()
		if s := compile(t, text).Enforced.Match(c); refusal(s.Decide(f), f) != "" {
			t.Fatalf("%s: %s\nfrom %s%v\nand quota %d", refusal(s.Decide(f), f), brief(s, f), text, c.Annotations, *f.Original.Quota)
		}
	})
}

func TestAnnotationsStayWithinTheBound(t *testing.T) {
	forSeeds(func(d dice) {
		percent := 100 + d.IntN(400)
		text := d.node() + rules(d.rule(), fmt.Sprintf("overrides: {maxQuota: %d%%}", percent))
		p, c, f := compile(t, text).Enforced, app(d.annotations()), d.facts()
		plain, asked := p.Match(app(nil)).Decide(f), p.Match(c).Decide(f)
		byRule, _ := inForce(plain, f)
		got, period := inForce(asked, f)
		original, _ := inForce(Decision{}, f)
		if most := max(byRule, original*float64(percent)/100, 1000/float64(period)); got > most*(1+1e-9) {
			t.Fatalf("%v got %v CPUs, above %v, from\n%s", c.Annotations, got, most, text)
		}
		if math.IsInf(got, 1) && !math.IsInf(byRule, 1) {
			t.Fatalf("%v shed the quota of\n%s", c.Annotations, text)
		}
		if plain.Elastic != nil && asked.Elastic != nil && asked.Elastic.Credit != plain.Elastic.Credit {
			t.Fatalf("%v changed the credit of\n%s", c.Annotations, text)
		}
	})
}

func TestBatchCPUOnlyLowers(t *testing.T) {
	forSeeds(func(d dice) {
		text := d.node() + rules(d.rule(), "batch: true, overrides: {maxQuota: 300%}")
		p, c, f := compile(t, text).Enforced, app(d.annotations()), d.facts()
		honest, _ := inForce(p.Match(c).Decide(f), f)
		c.Annotations[batchAnnotation] = fmt.Sprintf(`{"containers":{"app":{"limits":{"kubernetes.io/batch-cpu":"%d"}}}}`, d.IntN(100000))
		if forged, _ := inForce(p.Match(c).Decide(f), f); forged > honest {
			t.Fatalf("%v raised %v CPUs to %v under\n%s", c.Annotations, honest, forged, text)
		}
	})
}

// Describe's lines are valid rules that mean the same, so a reload's log is exact.
func TestDescribeLosesNothing(t *testing.T) {
	forSeeds(func(d dice) {
		p := compile(t, rules(d.rule(), d.rule())).Enforced
		var fields []string
		for _, line := range p.Describe()[1:] {
			fields = append(fields, line[strings.Index(line, "{")+1:len(line)-1])
		}
		again, f := compile(t, rules(fields...)).Enforced, d.facts()
		if !slices.Equal(p.Describe(), again.Describe()) || !reflect.DeepEqual(p.Match(app(nil)).Decide(f), again.Match(app(nil)).Decide(f)) {
			t.Fatalf("%q became %q", p.Describe(), again.Describe())
		}
	})
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
