// Package cgrouptest is a model of the kernel's cgroup rules, for property
// tests. Unlike a temporary folder, it refuses what the kernel refuses.
package cgrouptest

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cpuset"
)

// Group is a cgroup.
type Group struct {
	cgroup.Values
	Usage time.Duration
	attr  []byte
}

// Kernel implements cgroup.Files.
type Kernel struct {
	Version int
	Burst   bool
	CPUs    cpuset.Set
	Groups  map[cgroup.Path]*Group

	// Writes, Refused and UsageReads record what came through Files.
	Writes, Refused []string
	UsageReads      int
}

// New returns a kernel with burst, and only the root cgroup.
func New(version int, cpus cpuset.Set) *Kernel {
	k := &Kernel{Version: version, Burst: true, CPUs: cpus, Groups: map[cgroup.Path]*Group{}}
	k.Make(cgroup.Root)
	return k
}

// Make makes a cgroup and its parents.
func (k *Kernel) Make(p cgroup.Path) {
	if k.Groups[p] != nil {
		return
	}
	k.Groups[p] = &Group{Values: cgroup.Values{Bandwidth: cgroup.None(), CPUs: k.CPUs, Mems: cpuset.Of(0)}}
	k.Make(p.Parent())
}

// Set changes a cgroup as one write, if the kernel's rules allow the result.
func (k *Kernel) Set(p cgroup.Path, change func(*cgroup.Values)) error {
	g := k.Groups[p]
	if g == nil {
		return syscall.ENOENT
	}
	old := g.Values
	change(&g.Values)
	if !k.sound(p) {
		err := fmt.Errorf("%s from %+v to %+v: %w", p, old, g.Values, syscall.EINVAL)
		g.Values = old
		return err
	}
	return nil
}

func (k *Kernel) sound(changed cgroup.Path) bool {
	g := k.Groups[changed]
	if g.Period < 1000 || g.Period > 1e6 || g.CPUs.Empty() || !g.CPUs.Within(k.CPUs) ||
		g.Quota != -1 && (g.Quota < 1000 || g.Burst > g.Quota) {
		return false
	}
	ratio := func(g *Group) int64 { return g.Quota << 20 / g.Period }
	for p, child := range k.Groups {
		if k.Version == 2 || p == cgroup.Root {
			continue
		}
		if !child.CPUs.Within(k.Groups[p.Parent()].CPUs) {
			return false
		}
		for ; p != cgroup.Root && child.Quota > 0; p = p.Parent() {
			if above := k.Groups[p.Parent()]; above.Quota > 0 && ratio(child) > ratio(above) {
				return false
			}
		}
	}
	return true
}

func (k *Kernel) path(dir string) cgroup.Path {
	if k.Version == 1 {
		_, dir, _ = strings.Cut(dir[1:], "/")
	}
	return cgroup.Path(path.Join("/", dir))
}

// Read implements cgroup.Files.
func (k *Kernel) Read(name string) (string, error) {
	g, file := k.Groups[k.path(path.Dir(name))], path.Base(name)
	if g == nil || !k.Burst && strings.Contains(file, "burst") {
		return "", fs.ErrNotExist
	}
	if file == "cpuacct.usage" || file == "cpu.stat" {
		k.UsageReads++
	}
	files := map[string]string{
		"cpuset.cpus": g.CPUs.String(), "cpuset.mems": g.Mems.String(),
		"cpu.cfs_quota_us": fmt.Sprint(g.Quota), "cpu.cfs_period_us": fmt.Sprint(g.Period), "cpu.cfs_burst_us": fmt.Sprint(g.Burst),
		"cpuset.effective_cpus": g.CPUs.String(), "cpuset.effective_mems": "0",
		"cpuacct.usage": fmt.Sprint(g.Usage.Nanoseconds()), "cpu.stat": "nr_periods 0",
	}
	if k.Version == 2 {
		files = map[string]string{
			"cpuset.cpus": g.CPUs.String(), "cpuset.mems": g.Mems.String(), "cgroup.controllers": "cpuset cpu",
			"cpu.max": strings.Replace(fmt.Sprint(g.Quota, g.Period), "-1", "max", 1), "cpu.max.burst": fmt.Sprint(g.Burst),
			"cpuset.cpus.effective": g.CPUs.String(), "cpuset.mems.effective": "0",
			"cpu.stat": fmt.Sprint("usage_usec ", g.Usage.Microseconds()),
		}
	}
	files["cgroup.procs"] = "1"
	if text, ok := files[file]; ok {
		return text + "\n", nil
	}
	return "", fs.ErrNotExist
}

type counter func() (string, error)

func (c counter) Read() (string, error) { return c() }
func (counter) Close()                  {}

// Open implements cgroup.Files.
func (k *Kernel) Open(name string) (cgroup.Counter, error) {
	return counter(func() (string, error) { return k.Read(name) }), nil
}

// Write implements cgroup.Files.
func (k *Kernel) Write(name, value string) error {
	if _, err := k.Read(name); err != nil {
		return err
	}
	k.Writes = append(k.Writes, name+"="+value)
	first, second, _ := strings.Cut(strings.Replace(value, "max", "-1", 1), " ")
	number, _ := strconv.ParseInt(first, 10, 64)
	err := k.Set(k.path(path.Dir(name)), func(v *cgroup.Values) {
		switch path.Base(name) {
		case "cpu.max":
			v.Quota = number
			v.Period, _ = strconv.ParseInt(second, 10, 64)
		case "cpu.cfs_quota_us":
			v.Quota = number
		case "cpu.cfs_period_us":
			v.Period = number
		case "cpu.cfs_burst_us", "cpu.max.burst":
			v.Burst = number
		case "cpuset.cpus":
			v.CPUs, _ = cpuset.Parse(value)
		case "cpuset.mems":
			v.Mems, _ = cpuset.Parse(value)
		}
	})
	if err != nil {
		k.Refused = append(k.Refused, err.Error())
	}
	return err
}

// Glob implements cgroup.Files, for patterns without a wildcard.
func (k *Kernel) Glob(pattern string) []string {
	if _, err := k.Read(pattern); err != nil {
		return nil
	}
	return []string{pattern}
}

// Attr implements cgroup.Files.
func (k *Kernel) Attr(dir string) ([]byte, error) {
	if g := k.Groups[k.path(dir)]; g != nil && g.attr != nil {
		return g.attr, nil
	}
	return nil, syscall.ENODATA
}

// SetAttr implements cgroup.Files.
func (k *Kernel) SetAttr(dir string, value []byte) error {
	g := k.Groups[k.path(dir)]
	if g == nil {
		return syscall.ENOENT
	}
	g.attr = value
	return nil
}
