package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
)

// podRow stands where a container's name would, for the pod's own cgroup.
const podRow = "(pod)"

// Plan is the text of `cputune plan`.
func Plan(s *Status) string {
	var p page
	listProposals(&p, s)
	if s.Disabled != "" {
		p.line("Nothing changes while the node is disabled by %s.", s.Disabled)
	}
	listWarnings(&p, s)
	return p.String()
}

// Remarks is the warnings and notes of a plan, without its values.
func Remarks(s *Status) string {
	var p page
	listWarnings(&p, s)
	for _, c := range s.containers {
		for _, note := range c.ProposedNotes {
			p.line("note: %s", noteText(note))
		}
	}
	return p.String()
}

func listWarnings(p *page, s *Status) {
	for _, warning := range s.ProposedWarnings {
		p.line("warning: %s", warning)
	}
}

// AsFound makes what the kernel holds the starting point of a plan. With no
// daemon nothing is wanted, but the last one's values may be there.
func (s *Status) AsFound() {
	for l := range s.counted {
		if l.Kernel != nil {
			l.Wanted.Quota, l.Wanted.Period, l.Wanted.Burst, l.Wanted.CPUs = l.Kernel.Quota, l.Kernel.Period, l.Kernel.Burst, l.Kernel.CPUs
		}
	}
	for _, c := range s.containers {
		c.BaseQuota = c.Wanted.Quota
	}
}

func listObserved(p *page, s *Status) {
	if s.Strategy.Observe {
		p.blank()
		p.line("If the documents in observe mode were enforced:")
		p.blank()
		listProposals(p, s)
	}
}

// difference is a value that a proposal would change.
type difference struct {
	field, now, planned, rule string
}

// proposals is the table of what would change, as it is filled.
type proposals struct {
	table
	allowed cpuset.Set
	// live says that there are counters, and so a column for throttling.
	live                         bool
	containers, changed, stalled int
}

// listProposals lists the containers that would change, have a note, or are
// throttled, the most throttled pod first.
func listProposals(p *page, s *Status) {
	list := proposals{allowed: s.CPUs.Allowed}
	for range s.counted {
		list.live = true
	}
	list.add("POD", "CONTAINER", "THROTTLED", "FIELD", "NOW", "PLANNED", "RULE")
	for _, pod := range mostThrottledFirst(s.Pods) {
		list.addPod(pod)
	}
	if len(list.table) > 1 {
		p.table("", list.table)
		p.blank()
	}
	p.line("%d of %s would change.", list.changed, Count(list.containers, "container"))
	if list.stalled > 0 {
		p.line("Throttled, and left as they are: %d.", list.stalled)
	}
	if list.live && len(list.table) > 1 {
		p.line("THROTTLED is the share of CFS periods, for the container / its pod, since they started.")
	}
}

func mostThrottledFirst(pods []Pod) []*Pod {
	var order []*Pod
	share := map[*Pod]float64{}
	for i := range pods {
		pod := &pods[i]
		order = append(order, pod)
		for j := range pod.Containers {
			share[pod] = max(share[pod], entry{pod, &pod.Containers[j]}.throttledEver())
		}
	}
	slices.SortStableFunc(order, func(a, b *Pod) int { return cmp.Or(cmp.Compare(share[b], share[a]), compareNames(a, b)) })
	return order
}

func (list *proposals) add(pod, container, throttled string, rest ...string) {
	cells := []string{pod, container}
	if list.live {
		cells = append(cells, throttled)
	}
	list.row(append(cells, rest...)...)
}

func (list *proposals) addPod(pod *Pod) {
	podName := pod.fullName()
	addLevel := func(name, throttled string, differences []difference, remarks []string) {
		add := func(cells ...string) {
			list.add(podName, name, throttled, cells...)
			podName, name, throttled = "", "", ""
		}
		for _, d := range differences {
			add(d.field, d.now, d.planned, d.rule)
		}
		for _, remark := range remarks {
			add(remark)
		}
	}
	before := list.changed
	for i := range pod.Containers {
		c := &pod.Containers[i]
		list.containers++
		differences := c.differences(list.allowed)
		var remarks []string
		for _, note := range c.ProposedNotes {
			remarks = append(remarks, "note: "+noteText(note))
		}
		switch {
		case len(differences) > 0:
			list.changed++
		case entry{pod, c}.throttledEver() > 0:
			list.stalled++
			remarks = slices.Insert(remarks, 0, "no change")
		case list.live && (slices.Equal(c.ProposedNotes, c.Notes) || unmanaged(c.ProposedSources)):
			continue // no news
		}
		addLevel(c.Name, c.throttledCell(c.Stat)+" / "+pod.throttledCell(pod.Stat), differences, remarks)
	}
	// With its containers unchanged, a pod differs only by the credit they have spent.
	if list.changed > before && pod.Proposed != nil {
		addLevel(podRow, "", bandwidthDifferences(pod.Wanted, *pod.Proposed), nil)
	}
}

func unmanaged(sources []strategy.Source) bool {
	return len(sources) == 1 && sources[0].Field == strategy.FieldIgnore
}

func bandwidthDifferences(now, planned Values) []difference {
	return differing(
		difference{field: "quota", now: now.amount(), planned: planned.amount()},
		difference{field: "period", now: micros(now.Period), planned: micros(planned.Period)},
		difference{field: "burst", now: micros(now.Burst), planned: micros(planned.Burst)},
	)
}

func differing(all ...difference) []difference {
	return slices.DeleteFunc(all, func(d difference) bool { return d.now == d.planned })
}

// differences compares settings, not the moment's values: a container that
// has spent its credit is no change.
func (c *Container) differences(allowed cpuset.Set) []difference {
	if c.Proposed == nil {
		return nil
	}
	now, planned := c.Wanted, *c.Proposed
	now.Quota, planned.Quota = c.BaseQuota, c.ProposedBaseQuota
	if _, stays := sourceOf(c.ProposedSources, strategy.FieldBatch); stays && c.Batch && !now.CPUs.Empty() && now.CPUs.Within(cmp.Or(planned.CPUs, allowed)) {
		now.CPUs = planned.CPUs // narrowed by suppression, which follows the load
	}
	cpus := func(v Values) string {
		if v.CPUs == allowed {
			return "all"
		}
		return cpuList(v.CPUs)
	}
	setting := func(f strategy.Field) difference {
		text := func(sources []strategy.Source) string {
			source, _ := sourceOf(sources, f)
			return cmp.Or(source.Value, absent)
		}
		return difference{field: string(f), now: text(c.Sources), planned: text(c.ProposedSources)}
	}
	all := append(bandwidthDifferences(now, planned), differing(
		difference{field: "elastic", now: elasticText(c.Elastic, now), planned: elasticText(c.ProposedElastic, planned)},
		difference{field: "cpuset", now: cpus(now), planned: cpus(planned)},
		difference{field: "mems", now: cpuList(now.Mems), planned: cpuList(planned.Mems)},
		setting(strategy.FieldBatch),
		setting(strategy.FieldThreadHints),
	)...)
	for i, d := range all {
		all[i].rule = c.proposedRule(d.field)
	}
	return all
}

// proposedRule names the rule behind a planned value.
func (c *Container) proposedRule(name string) string {
	from := []strategy.Field{strategy.Field(name)}
	switch {
	case name == "mems", name == "quota" && c.Original.Limited() && !c.Proposed.Limited(): // lifted by exclusive CPUs
		from = append(from, strategy.FieldCpuset)
	case name == "quota":
		from = append(from, strategy.FieldNormalization)
	}
	source, ok := sourceOf(c.ProposedSources, append(from, strategy.FieldIgnore)...)
	switch {
	case !ok && name == "cpuset" && c.Proposed.CPUs != c.Original.CPUs:
		return "node" // it leaves reserved and exclusive CPUs
	case !ok:
		return absent
	}
	if source.File != "" {
		source.File = filepath.Base(source.File)
	}
	return origin(source)
}

func elasticText(e *Elastic, v Values) string {
	if e == nil {
		return absent
	}
	credit := "unlimited"
	if !e.Unlimited {
		credit = seconds(e.Credit)
	}
	return fmt.Sprintf("up to %s, credit %s", amount(e.Ceiling, v.Period), credit)
}
