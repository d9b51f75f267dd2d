package node

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/elastic"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

// Status describes the node. A proposal, or else the strategy's observe
// documents, gives the proposed values. The caller knows the rest: the node's
// name, and the strategy's files.
func (n *Node) Status(q report.Query, proposal *strategy.Strategy) report.Status {
	var s report.Status
	var shadow *Node
	n.locked(func() {
		s = n.summary()
		if policy := proposed(cmp.Or(proposal, n.strategy), proposal != nil); policy != nil && !q.Brief && !q.StatsOnly {
			shadow = n.shadow(policy)
		}
	})
	if q.Brief {
		return s
	}
	if shadow != nil {
		shadow.imagine()
	}
	n.eachPod(func(p *pod) {
		if q.Pod != "" && (p.Namespace != q.Namespace || p.Name != q.Pod) || !p.some((*container).live) {
			return
		}
		if !q.StatsOnly && !p.Owned.Has(cgroup.Quota) && !p.sets.Has(cgroup.Quota) {
			n.observe(p) // nothing else looks at a pod that is not managed
			p.want.Bandwidth = p.Original
		}
		out := n.describe(p, q)
		if shadow != nil {
			shadow.propose(&out, p.Key)
		}
		s.Pods = append(s.Pods, out)
	})
	sortPods(s.Pods)
	return s
}

func sortPods(pods []report.Pod) {
	slices.SortFunc(pods, func(a, b report.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
}

func (n *Node) summary() report.Status {
	s := report.Status{
		Time: time.Now(), Connected: n.connected, Runtime: strings.TrimSpace(n.runtime.Name + " " + n.runtime.Version),
		Machine:  report.Machine{KernelBurst: n.kernelBurst, StaticPolicy: n.static},
		Counters: n.counters, Pods: []report.Pod{},
		CPUs: report.CPUs{
			Allowed: n.layout.Allowed, Reserved: n.layout.Reserved, Shared: n.layout.Shared,
			Exclusive: n.layout.Exclusive, Pools: n.layout.Pools, Notes: n.layout.Notes,
		},
		Batch: n.batchReport(), Rebalance: n.rebalanceReport(),
	}
	for _, core := range n.machine.Topology.Cores {
		s.CPUs.Cores = append(s.CPUs.Cores, report.Core(core))
	}
	if n.busy.sampled {
		s.Busy = &report.Busy{Busy: n.busy.Busy, UsagePercent: n.busyPercent(), AbovePercent: float64(n.policy.Node.BusyAbove)}
	}
	if n.Cgroups != nil {
		s.Machine.CgroupVersion, s.Counters.Watches, s.Counters.Records = n.Cgroups.Version, len(n.watched), n.Records.Len()
	}
	c := &s.Counters
	c.Writes, c.Skips, c.Conflicts = maps.Clone(c.Writes), maps.Clone(c.Skips), maps.Clone(c.Conflicts)
	return s
}

func valuesOf(v cgroup.Values) report.Values {
	return report.Values{Quota: v.Quota, Period: v.Period, Burst: v.Burst, CPUs: v.CPUs, Mems: v.Mems}
}

func (n *Node) describe(p *pod, q report.Query) report.Pod {
	detail := q.Pod != ""
	out := report.Pod{Namespace: p.Namespace, Name: p.Name, UID: p.UID, Level: report.Level{
		Original: valuesOf(cgroup.Values{Bandwidth: p.Original}), Wanted: valuesOf(p.want), Notes: p.allNotes(),
	}}
	if p.own {
		n.measure(&out.Level, []cgroup.Path{p.Cgroup}, cgroup.Quota|cgroup.Burst, q)
	}
	if detail {
		out.Changes = slices.Clone(p.changes)
	}
	for c := range p.live {
		row := report.Container{
			ID: c.ID, Name: c.Name, BaseQuota: c.static.Quota, Sources: c.settings.Sources,
			Exclusive: c.Placement.Exclusive, Batch: c.settings.Batch,
			Level: report.Level{Original: valuesOf(c.Original.Values), Wanted: valuesOf(c.want), Notes: c.allNotes()},
		}
		if c.State == record.Running && n.Cgroups != nil {
			n.measure(&row.Level, n.levelsOf(c), cgroup.Quota|cgroup.Burst|cgroup.CPUs|c.Owned, q)
		}
		row.Elastic = c.describeElastic(row.Stat)
		if detail && row.Exclusive {
			row.Sharing = n.sharing(c)
		}
		out.Containers = append(out.Containers, row)
	}
	return out
}

// measure adds what the kernel holds. Of crun's two levels, either may throttle.
func (n *Node) measure(out *report.Level, levels []cgroup.Path, fields cgroup.Fields, q report.Query) {
	if n.Cgroups == nil {
		return
	}
	if q.StatsOnly {
		fields = 0
	}
	out.Cgroup = string(levels[0])
	if v, _ := n.Cgroups.Read(levels[len(levels)-1], fields); v.Valid() {
		out.Kernel = new(valuesOf(v))
	}
	for _, path := range levels {
		s, err := n.Cgroups.Stat(path)
		if err != nil {
			continue
		}
		most := *cmp.Or(out.Stat, new(report.Stat))
		out.Stat = &report.Stat{
			Periods: max(most.Periods, uint64(s.Periods)), Throttled: max(most.Throttled, uint64(s.Throttled)),
			ThrottledTime: max(most.ThrottledTime, uint64(s.ThrottledTime.Microseconds())),
			Bursts:        max(most.Bursts, uint64(s.Bursts)), BurstTime: max(most.BurstTime, uint64(s.BurstTime.Microseconds())),
			Usage: max(most.Usage, uint64(s.Usage.Microseconds())),
		}
	}
}

// describeElastic shows the credit as of stat, on a copy: looking changes nothing.
func (c *container) describeElastic(stat *report.Stat) *report.Elastic {
	terms := c.wantedTerms()
	if terms == (elastic.Terms{}) {
		return nil
	}
	out := &report.Elastic{
		Ceiling: c.decision.Elastic.Ceiling, Unlimited: terms.Unlimited, Credit: terms.Credit.Seconds(),
		SecondsAtPeak: terms.Credit.Seconds() * terms.Base / (terms.Ceiling - terms.Base),
	}
	bank := *elastic.Open(terms, elastic.Reading{At: time.Now()}, true)
	if c.elastic() {
		if bank = *c.Bank; bank.Empty {
			out.AtBase = report.AtBaseCredit
		} else if bank.Withheld {
			out.AtBase = report.AtBaseBusy
		}
		if stat != nil {
			bank.Settle(terms, elastic.Reading{At: time.Now(), Usage: time.Duration(stat.Usage) * time.Microsecond})
		}
	}
	out.CreditLeft, out.StartupLeft = bank.Level.Seconds()/terms.Base, bank.Startup.Seconds()/terms.Base
	return out
}
