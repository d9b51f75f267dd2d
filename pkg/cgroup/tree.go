package cgroup

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cputune/cputune/pkg/cpuset"
)

// Tree is a node's cgroup hierarchy. It is not safe for concurrent use.
type Tree struct {
	Version int // 1 or 2

	files         Files
	burst, probed bool
	counters      map[Path]Counter // kept open
}

// Detect opens the hierarchy in files.
func Detect(files Files) (*Tree, error) {
	if controllers, err := files.Read("/cgroup.controllers"); err == nil {
		if !strings.Contains(" "+strings.TrimSpace(controllers)+" ", " cpu ") {
			return nil, errors.New("cgroup v2 has no cpu controller here")
		}
		return &Tree{Version: 2, files: files, counters: map[Path]Counter{}}, nil
	}
	t := &Tree{Version: 1, files: files, counters: map[Path]Counter{}}
	if _, err := files.Read(t.quotaFile(Root)); err != nil {
		return nil, fmt.Errorf("no cgroup hierarchy with CFS quota: %w", err)
	}
	return t, nil
}

// KernelBurst reports whether the kernel has CFS burst (Linux 5.14).
func (t *Tree) KernelBurst() bool {
	// The root of v2 has no settings, and early in boot no child may have any.
	for _, p := range []Path{Root, "/*"} {
		if !t.probed && len(t.files.Glob(t.quotaFile(p))) > 0 {
			t.probed, t.burst = true, len(t.files.Glob(t.burstFile(p))) > 0
		}
	}
	return t.burst
}

func (t *Tree) dir(controller string, p Path) string {
	dir := strings.TrimSuffix(string(p), "/")
	if t.Version == 1 {
		return "/" + controller + dir
	}
	return dir
}

func (t *Tree) file(controller string, p Path, v1, v2 string) string {
	if t.Version == 1 {
		return t.dir(controller, p) + "/" + v1
	}
	return t.dir(controller, p) + "/" + v2
}

func (t *Tree) quotaFile(p Path) string  { return t.file("cpu", p, "cpu.cfs_quota_us", "cpu.max") }
func (t *Tree) periodFile(p Path) string { return t.file("cpu", p, "cpu.cfs_period_us", "cpu.max") }
func (t *Tree) burstFile(p Path) string  { return t.file("cpu", p, "cpu.cfs_burst_us", "cpu.max.burst") }
func (t *Tree) cpusFile(p Path) string   { return t.dir("cpuset", p) + "/cpuset.cpus" }
func (t *Tree) memsFile(p Path) string   { return t.dir("cpuset", p) + "/cpuset.mems" }

// FilesOf returns the names of the files that hold the fields.
func (t *Tree) FilesOf(p Path, fields Fields) []string {
	var names []string
	if fields.Has(Quota) {
		names = append(names, t.quotaFile(p))
		if t.Version == 1 {
			names = append(names, t.periodFile(p))
		}
	}
	if fields.Has(Burst) {
		names = append(names, t.burstFile(p))
	}
	if fields.Has(CPUs) {
		names = append(names, t.cpusFile(p))
	}
	if fields.Has(Mems) {
		names = append(names, t.memsFile(p))
	}
	return names
}

func (t *Tree) readInt(name string) (int64, error) {
	text, err := t.files.Read(name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(text), 10, 64)
}

func (t *Tree) readSet(name string) (cpuset.Set, error) {
	text, err := t.files.Read(name)
	if err != nil {
		return cpuset.Set{}, err
	}
	return cpuset.Parse(text)
}

func (t *Tree) readBandwidth(p Path) (b Bandwidth, err error) {
	if t.Version == 1 {
		if b.Quota, err = t.readInt(t.quotaFile(p)); err == nil {
			b.Period, err = t.readInt(t.periodFile(p))
		}
		return b, err
	}
	text, err := t.files.Read(t.quotaFile(p))
	if err == nil {
		_, err = fmt.Sscan(strings.Replace(text, "max", "-1", 1), &b.Quota, &b.Period)
	}
	return b, err
}

// Read returns what the kernel holds in the given fields.
func (t *Tree) Read(p Path, fields Fields) (v Values, err error) {
	if fields.Has(Quota) {
		v.Bandwidth, err = t.readBandwidth(p)
	}
	if err == nil && fields.Has(Burst) && t.KernelBurst() {
		v.Burst, err = t.readInt(t.burstFile(p))
	}
	if err == nil && fields.Has(CPUs) {
		v.CPUs, err = t.readSet(t.cpusFile(p))
	}
	if err == nil && fields.Has(Mems) {
		v.Mems, err = t.readSet(t.memsFile(p))
	}
	return v, err
}

// Bound returns the most that the kernel accepts in a child of p, which holds
// the given quota. Only v1 has such a rule, and the nearest quota is the lowest.
func (t *Tree) Bound(p Path, held Bandwidth) Bandwidth {
	if t.Version == 2 {
		return None()
	}
	for !held.Limited() && p != Root {
		p = p.Parent()
		held, _ = t.readBandwidth(p)
	}
	return held
}

// Allowed returns the CPUs and memory nodes that a child of p can have. Both
// are empty without the cpuset controller.
func (t *Tree) Allowed(p Path) (cpus, mems cpuset.Set) {
	for ; ; p = p.Parent() {
		cpus, _ = t.readSet(t.file("cpuset", p, "cpuset.effective_cpus", "cpuset.cpus.effective"))
		if !cpus.Empty() || p == Root {
			mems, _ = t.readSet(t.file("cpuset", p, "cpuset.effective_mems", "cpuset.mems.effective"))
			return cpus, mems
		}
	}
}

// Levels returns a container's cgroups from the top down. Under systemd, crun
// runs the processes in a child of the scope, and both levels bind.
func (t *Tree) Levels(p Path) []Path {
	if leaf := p + "/container"; p.Systemd() {
		if _, err := t.files.Read(t.quotaFile(leaf)); err == nil {
			return []Path{p, leaf}
		}
	}
	return []Path{p}
}

// Populated reports whether any of a container's levels holds a process.
func (t *Tree) Populated(levels []Path) bool {
	return slices.ContainsFunc(levels, func(p Path) bool {
		procs, _ := t.files.Read(t.dir("cpu", p) + "/cgroup.procs")
		return procs != ""
	})
}

// Attr returns the value kept on the cgroup.
func (t *Tree) Attr(p Path) ([]byte, error) { return t.files.Attr(t.dir("cpu", p)) }

// SetAttr keeps a value on the cgroup, or with nil removes it.
func (t *Tree) SetAttr(p Path, value []byte) error { return t.files.SetAttr(t.dir("cpu", p), value) }
