package report

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
)

// absent fills a cell that has no value.
const absent = "-"

// millis spells an amount of CPU as a pod's manifest would.
func millis(m int64) string {
	if m%1000 == 0 {
		return strconv.FormatInt(m/1000, 10)
	}
	return fmt.Sprintf("%dm", m)
}

func amount(quota, period int64) string {
	if quota <= 0 || period <= 0 {
		return "none"
	}
	return millis(int64(math.Round(1000 * float64(quota) / float64(period))))
}

func (v Values) amount() string { return amount(v.Quota, v.Period) }

func micros(us int64) string {
	if us == 0 {
		return "0"
	}
	return strconv.FormatFloat(float64(us)/1000, 'f', -1, 64) + "ms"
}

func oneDecimal(x float64) string {
	return strconv.FormatFloat(math.Round(x*10)/10+0, 'f', -1, 64) // adding 0 turns -0 into 0
}

func seconds(s float64) string { return oneDecimal(s) + "s" }
func percent(p float64) string { return oneDecimal(p) + "%" }

func cpuList(cpus cpuset.Set) string {
	if cpus.Empty() {
		return "all"
	}
	return cpus.String()
}

func ago(now, then time.Time) string {
	return max(now.Sub(then), 0).Round(time.Second).String() + " ago"
}

// Count returns a number with its noun, such as "2 rules".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (p *Pod) fullName() string { return p.Namespace + "/" + p.Name }

// origin names the rule behind a source, and where it stands.
func origin(s strategy.Source) string {
	if s.File == "" {
		return s.Rule
	}
	return fmt.Sprintf("%s (%s:%d)", s.Rule, s.File, s.Line)
}

func noteText(n strategy.Note) string {
	if n.Field == "" {
		return n.Text
	}
	return string(n.Field) + ": " + n.Text
}

// throttledShare is the share of periods with work that ran out of quota.
func (s *Stat) throttledShare() float64 {
	if s == nil || s.Periods == 0 {
		return 0
	}
	// The kernel counts a period at its start, and its throttling at its end.
	return min(float64(s.Throttled)/float64(s.Periods), 1)
}

func shareText(share float64) string {
	if share > 0 && share < 0.01 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// throttledCell is blank for a cgroup that cannot be throttled.
func (l *Level) throttledCell(s *Stat) string {
	if s == nil || s.Periods == 0 && l.Kernel != nil && !l.Kernel.Limited() {
		return absent
	}
	return shareText(s.throttledShare())
}
