package cgroup

import (
	"slices"
	"strconv"

	"github.com/cputune/cputune/pkg/cpuset"
)

// Target is what some fields of a cgroup should hold. Apply fills in the rest.
type Target struct {
	Path   Path
	Fields Fields
	Want   Values
	Known  bool // the caller has just read Before

	Before, After Values // in Fields, and the bandwidth along with burst
	Err           error  // the first read or write that failed
}

// Apply brings the cgroups to their targets. Parents come before their
// children in the list. On v1 a child may never have more than its parent, so
// values grow from the top down, and then shrink from the bottom up.
func (t *Tree) Apply(targets []Target) {
	var found []*Target
	for i := range targets {
		g := &targets[i]
		read := g.Fields
		if read.Has(Quota | Burst) {
			read |= Quota | Burst
		}
		if !g.Known {
			g.Before, g.Err = t.Read(g.Path, read)
		}
		if g.After = g.Before; g.Err == nil {
			found = append(found, g)
		}
	}
	for i, g := range found {
		if g.Fields.Has(Quota) && g.Want.Exceeds(g.After.Bandwidth) {
			t.setBandwidth(g)
		}
		if t.Version == 1 && i+1 < len(found) && found[i+1].Path.Parent() == g.Path {
			t.setCpuset(g, g.Want.CPUs.Union(g.After.CPUs), g.Want.Mems.Union(g.After.Mems))
		}
	}
	for _, g := range slices.Backward(found) {
		if g.Fields.Has(Quota|Burst) && g.Err == nil {
			t.setBandwidth(g)
		}
		t.setCpuset(g, g.Want.CPUs, g.Want.Mems)
	}
}

func (t *Tree) write(g *Target, name, value string) bool {
	err := t.files.Write(name, value)
	if g.Err == nil {
		g.Err = err
	}
	return err == nil
}

// setBandwidth writes quota and burst. The kernel refuses a burst above the
// quota whichever of the two is written, so burst falls first and rises last.
func (t *Tree) setBandwidth(g *Target) {
	want := g.After.With(g.Fields, g.Want)
	if g.Path.Holds(g.After.Bandwidth, want.Bandwidth) {
		want.Bandwidth = g.After.Bandwidth
	}
	if g.Fields.Has(Burst) && want.Limited() {
		want.Burst = min(want.Burst, want.Quota)
	}
	if want.Burst < g.After.Burst && !t.setBurst(g, want.Burst) {
		return
	}
	if want.Bandwidth != g.After.Bandwidth && !t.setQuota(g, want.Bandwidth) && g.After.Limited() {
		want.Burst = min(want.Burst, g.After.Quota)
	}
	if want.Burst != g.After.Burst {
		t.setBurst(g, want.Burst)
	}
}

func (t *Tree) setBurst(g *Target, burst int64) bool {
	ok := t.write(g, t.burstFile(g.Path), strconv.FormatInt(burst, 10))
	if ok {
		g.After.Burst = burst
	}
	return ok
}

func (t *Tree) setQuota(g *Target, b Bandwidth) (ok bool) {
	quota, period := strconv.FormatInt(b.Quota, 10), strconv.FormatInt(b.Period, 10)
	switch {
	case t.Version == 2:
		if !b.Limited() {
			quota = "max"
		}
		ok = t.write(g, t.quotaFile(g.Path), quota+" "+period)
	case b.Period == g.After.Period:
		ok = t.write(g, t.quotaFile(g.Path), quota)
	default:
		// Half of the change would be a ratio that parent or child forbids.
		// Without a quota a v1 cgroup has its parent's, which always fits.
		ok = t.write(g, t.quotaFile(g.Path), "-1") && t.write(g, t.periodFile(g.Path), period) &&
			(!b.Limited() || t.write(g, t.quotaFile(g.Path), quota))
		if !ok { // put the old limit back rather than leave none
			t.write(g, t.periodFile(g.Path), strconv.FormatInt(g.After.Period, 10))
			t.write(g, t.quotaFile(g.Path), strconv.FormatInt(g.After.Quota, 10))
		}
	}
	if ok {
		g.After.Bandwidth = b
	}
	// Before Linux 6.10, writing cpu.max divides the burst by 1000.
	if ok && t.Version == 2 && g.After.Burst > 0 {
		g.After.Burst, _ = t.readInt(t.burstFile(g.Path))
	}
	return ok
}

func (t *Tree) setCpuset(g *Target, cpus, mems cpuset.Set) {
	if g.Fields.Has(CPUs) && cpus != g.After.CPUs && t.write(g, t.cpusFile(g.Path), cpus.String()) {
		g.After.CPUs = cpus
	}
	if g.Fields.Has(Mems) && mems != g.After.Mems && t.write(g, t.memsFile(g.Path), mems.String()) {
		g.After.Mems = mems
	}
}
