package inprocess

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/nri/pkg/api"
)

const mount = "/sys/fs/cgroup"

// cgroups does to cgroups what runc does.
type cgroups struct {
	v2          bool
	cpu, cpuset string
	hierarchies []string
}

func openCgroups() cgroups {
	if _, err := os.Stat(mount + "/cgroup.controllers"); err == nil {
		return cgroups{true, mount, mount, []string{mount}}
	}
	return cgroups{false, mount + "/cpu", mount + "/cpuset", []string{mount + "/cpu", mount + "/cpuacct", mount + "/cpuset"}}
}

func (g cgroups) create(path string) error {
	// Either way, the child gets its parent's CPUs.
	file, value := "cgroup.clone_children", "1"
	if g.v2 {
		file, value = "cgroup.subtree_control", "+cpu +cpuset"
	}
	if err := os.WriteFile(filepath.Join(g.cpuset, filepath.Dir(path), file), []byte(value), 0); err != nil {
		return err
	}
	for _, hierarchy := range g.hierarchies {
		if err := os.MkdirAll(hierarchy+path, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (g cgroups) remove(path string) error {
	for _, hierarchy := range g.hierarchies {
		// cpu and cpuacct are often one hierarchy.
		if err := os.Remove(hierarchy + path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// set writes in runc's order: the typed values, and then `unified`, which fails on v1.
func (g cgroups) set(path string, r *api.LinuxResources) (err error) {
	write := func(hierarchy, file, value string) {
		if err == nil && value != "" {
			if err = os.WriteFile(filepath.Join(hierarchy, path, file), []byte(value), 0); err != nil {
				err = fmt.Errorf("write %q: %w", value, err)
			}
		}
	}
	quota, period := fmt.Sprint(r.Cpu.Quota.Value), fmt.Sprint(r.Cpu.Period.Value)
	if g.v2 {
		write(g.cpu, "cpu.max", strings.Replace(quota, "-1", "max", 1)+" "+period)
	} else {
		write(g.cpu, "cpu.cfs_period_us", period)
		write(g.cpu, "cpu.cfs_quota_us", quota)
	}
	write(g.cpuset, "cpuset.cpus", r.Cpu.Cpus)
	write(g.cpuset, "cpuset.mems", r.Cpu.Mems)
	for file, value := range r.Unified {
		write(g.cpu, file, value)
	}
	return err
}
