package koordinator

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/cputune/cputune/pkg/strategy/syntax"
)

const qosLabel = "koordinator.sh/qosClass"

// head is the first document: what Koordinator does without being configured.
func (im *importer) head() string {
	im.note("", "kube-system is protected, which it is not in Koordinator; remove `protect` to tune it too")
	im.note(qosLabel, "LSE and LSR pods both get exclusive cores, chosen on the node and not by koord-scheduler; batch work stays off LSR cores too")
	im.note(qosLabel, `as in Koordinator, a pod in any namespace can claim a class by its label; narrow each rule's namespaces: ["*"]`)
	text := `# Imported from Koordinator's configuration. Later documents win, field by field.
version: 1

protect:
  namespaces: [kube-system]

rules:
  # Pinned classes: cores of their own, and no quota.
  - name: pinned
    match: {namespaces: ["*"], labels: "` + qosLabel + ` in (LSE, LSR)", qos: [Guaranteed]}
    cpuset: {exclusive: true}
  # Best-effort work. Its kubernetes.io/batch-cpu amounts count as request and limit.
  - name: batch
    match: {namespaces: ["*"], labels: "` + qosLabel + `=BE"}
    batch: true
`
	if im.suppresses {
		text += `  # Koordinator suppresses Kubernetes' BestEffort pods too.
  - name: best-effort
    match: {qos: [BestEffort]}
    batch: true
`
	}
	return text
}

// clamp returns value within its counterpart's range, and says so if that moves it.
func (im *importer) clamp(field string, value, least, most float64) float64 {
	clamped := min(max(value, least), most)
	if clamped != value {
		im.note(field, "%v is clamped to %v", value, clamped)
	}
	return math.Round(clamped*100) / 100
}

// commented puts a remark beside a line.
func commented(line, remark string, args ...any) string {
	return fmt.Sprintf("%-50s # %s", line, fmt.Sprintf(remark, args...))
}

// burstConfig is a cpu-burst-config strategy.
type burstConfig struct {
	policy                                               string
	burstPercent, quotaPercent, periodSeconds, threshold float64
}

func defaultBurst() burstConfig { return burstConfig{"none", 1000, 300, -1, 50} }

func (c burstConfig) with(o *object) burstConfig {
	return burstConfig{
		policy:        cmp.Or(o.text("policy"), c.policy),
		burstPercent:  o.number("cpuBurstPercent", c.burstPercent),
		quotaPercent:  o.number("cfsQuotaBurstPercent", c.quotaPercent),
		periodSeconds: o.number("cfsQuotaBurstPeriodSeconds", c.periodSeconds),
		threshold:     o.number("sharePoolThresholdPercent", c.threshold),
	}
}

func (im *importer) burst(p profile, c burstConfig) {
	var burst, elastic bool
	switch c.policy {
	case "auto":
		burst, elastic = true, true
	case "cpuBurstOnly":
		burst = true
	case "cfsQuotaBurstOnly":
		elastic = true
	default:
		if c.policy != "none" {
			im.note("policy", "%.60q is unknown and counts as none, as in Koordinator", c.policy)
		}
		c.policy = "none"
		im.note("policy", "none leaves quota and burst alone, where Koordinator keeps resetting them")
	}
	ceiling := im.clamp("cfsQuotaBurstPercent", c.quotaPercent, 100, 10_000)
	lines := []string{
		"node:",
		commented(fmt.Sprintf("  busyAbove: %v%%", im.clamp("sharePoolThresholdPercent", c.threshold, 1, 100)), "sharePoolThresholdPercent"),
		"rules:",
		commented("  - name: "+im.ruleName("burst", p), "policy %s", c.policy),
		`    match: {namespaces: ["*"], labels: "` + qosLabel + ` notin (LSE, LSR, BE)"}`,
	}
	switch {
	case burst:
		if c.burstPercent > 100 {
			im.note("cpuBurstPercent", "%v is clamped to 100, since the kernel refuses a burst above the quota", c.burstPercent)
		}
		lines = append(lines, commented(fmt.Sprintf("    burst: %v%%", im.clamp("cpuBurstPercent", min(c.burstPercent, 100), 0, 100)), "cpuBurstPercent %v", c.burstPercent))
	case p.replaces:
		lines = append(lines, "    burst: ignore")
	}
	switch {
	case elastic && ceiling >= 101 && c.periodSeconds != 0:
		lines = append(lines, commented(fmt.Sprintf("    elastic: {ceiling: %v%%, credit: %s}", ceiling, im.credit(c.periodSeconds, ceiling)),
			"cfsQuotaBurstPercent, cfsQuotaBurstPeriodSeconds %v", c.periodSeconds))
		im.note("cfsQuotaBurstPercent", "becomes an elastic ceiling, in force from a container's start and not raised step by step after throttling")
		im.note("sharePoolThresholdPercent", "becomes node.busyAbove, which measures the whole node but for batch work, and not the shared pool alone")
	case p.replaces:
		lines = append(lines, "    elastic: ignore")
	}
	if burst || elastic {
		im.note("policy", "also reaches init containers and native sidecars, which Koordinator skips")
	}
	im.note("koordinator.sh/cpuBurst", "a pod's annotation, which has no bound in Koordinator, is held to overrides.maxQuota; "+
		"overrides also lets cputune.nri.io annotations set the quota up to that bound")
	im.emit(p, burstKey, append(lines, commented(fmt.Sprintf("    overrides: {maxQuota: %v%%}", ceiling), "the annotation koordinator.sh/cpuBurst"))...)
}

// credit converts Koordinator's limiter, which holds period × (ceiling − 100)
// percent-seconds of the limit.
func (im *importer) credit(periodSeconds, ceiling float64) syntax.Credit {
	const field = "cfsQuotaBurstPeriodSeconds"
	if periodSeconds < 0 {
		im.note(field, "without a limiter the credit is unlimited, so a hog keeps its ceiling on a quiet node; credit: 10s holds the limit as an average")
		return syntax.UnlimitedCredit
	}
	im.note(field, "becomes a credit that lasts as long at the ceiling; it starts full, and refills at any use below the limit")
	seconds := im.clamp(field+", as credit in seconds", periodSeconds*(ceiling-100)/100, 1, time.Duration(syntax.MaxCredit).Seconds())
	return syntax.Credit(time.Duration(math.Round(seconds*1000)) * time.Millisecond)
}

// thresholdConfig is a resource-threshold-config strategy.
type thresholdConfig struct {
	enable                             bool
	suppressPolicy, evictPolicy        string
	above, lower, upper, usage, window float64
}

func defaultThresholds() thresholdConfig {
	return thresholdConfig{suppressPolicy: "cpuset", evictPolicy: "evictByRealLimit", above: 65, usage: 90}
}

func (c thresholdConfig) with(o *object) thresholdConfig {
	return thresholdConfig{
		enable:         o.flag("enable", c.enable),
		suppressPolicy: cmp.Or(o.text("cpuSuppressPolicy"), c.suppressPolicy),
		evictPolicy:    cmp.Or(o.text("cpuEvictPolicy"), c.evictPolicy),
		above:          o.number("cpuSuppressThresholdPercent", c.above),
		lower:          o.number("cpuEvictBESatisfactionLowerPercent", c.lower),
		upper:          o.number("cpuEvictBESatisfactionUpperPercent", c.upper),
		usage:          o.number("cpuEvictBEUsageThresholdPercent", c.usage),
		window:         o.number("cpuEvictTimeWindowSeconds", c.window),
	}
}

func (im *importer) thresholds(p profile, c thresholdConfig) {
	if !c.enable {
		im.note("enable", "where it is not true, suppress and eviction stay off, as in Koordinator")
		if p.replaces {
			im.emit(p, thresholdKey, "batch: {suppress: ignore, evict: ignore}")
		}
		return
	}
	im.suppresses = true
	by := "cpuset"
	switch c.suppressPolicy {
	case "cpuset":
	case "cfsQuota":
		by = "quota"
	default:
		im.note("cpuSuppressPolicy", "%.60q is unknown and counts as cpuset, as in Koordinator", c.suppressPolicy)
	}
	above := im.clamp("cpuSuppressThresholdPercent", c.above, 1, 100)
	lines := []string{"batch:", commented(fmt.Sprintf("  suppress: {above: %v%%, by: %s}", above, by), "cpuSuppressThresholdPercent, cpuSuppressPolicy")}
	evict := im.evict(c)
	if evict == nil && p.replaces {
		evict = []string{"  evict: ignore"}
	}
	im.emit(p, thresholdKey, append(lines, evict...)...)
}

func (im *importer) evict(c thresholdConfig) []string {
	const field = "cpuEvictBESatisfactionLowerPercent"
	if c.lower < 1 || c.lower > 60 || c.upper < c.lower || c.upper > 99 {
		if c.lower != 0 || c.upper != 0 {
			im.note(field, "eviction is left out: Koordinator also evicts nothing unless this is 1 to 60, and the upper percent from there to 99")
		}
		return nil
	}
	im.note(field, "eviction needs no feature gate, only credentials: it goes through the Eviction API, and never kills a container")
	if c.evictPolicy != "evictByRealLimit" {
		im.note("cpuEvictPolicy", "%.60q is left out: satisfaction is always measured against what really binds the containers", c.evictPolicy)
	}
	window := syntax.Default[syntax.Evict]().Window.String()
	if c.window > 0 {
		window = fmt.Sprint(im.clamp("cpuEvictTimeWindowSeconds", c.window, 1, 3600), "s")
	} else {
		im.note("cpuEvictTimeWindowSeconds", "is not set, so the window is %s and not Koordinator's single sample", window)
	}
	return []string{
		"  evict:",
		commented(fmt.Sprintf("    satisfactionBelow: %v%%", c.lower), field),
		commented(fmt.Sprintf("    satisfactionTarget: %v%%", c.upper), "cpuEvictBESatisfactionUpperPercent"),
		commented(fmt.Sprintf("    allowanceUsedAbove: %v%%", im.clamp("cpuEvictBEUsageThresholdPercent", c.usage, 0, 100)), "cpuEvictBEUsageThresholdPercent"),
		commented("    window: "+window, "cpuEvictTimeWindowSeconds"),
	}
}
