package node

import (
	"errors"
	"fmt"
	"path"
	"runtime"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/cputune/cputune/test/kernel"
)

// podCgroups is the kubelet's cgroup driver. Of the resources it takes CPU
// shares, quota and period; 0 leaves a value alone, and a quota of -1 is none.
type podCgroups interface {
	// create returns the pod's cgroup parent as CRI takes it. qos is
	// "burstable", "besteffort", or empty for Guaranteed.
	create(qos, uid string, r *cri.LinuxContainerResources) (parent string, err error)
	set(parent string, r *cri.LinuxContainerResources) error
	remove(parent string) error
}

type cgroupfs struct{ all []hierarchy }

func newCgroupfs() (podCgroups, error) {
	all, err := hierarchies()
	if err != nil {
		return nil, err
	}
	if kernel.V2() {
		if _, err := enableControllers(cgroupMount); err != nil {
			return nil, err
		}
	}
	c := cgroupfs{all}
	return c, errors.Join(
		c.add("/kubepods", &cri.LinuxContainerResources{CpuShares: int64(runtime.NumCPU()) * 1024}),
		c.add("/kubepods/burstable", &cri.LinuxContainerResources{CpuShares: 1024}),
		c.add("/kubepods/besteffort", &cri.LinuxContainerResources{CpuShares: 2}),
	)
}

func (c cgroupfs) create(qos, uid string, r *cri.LinuxContainerResources) (string, error) {
	parent := path.Join("/kubepods", qos, "pod"+uid)
	return parent, c.add(parent, r)
}

func (c cgroupfs) add(cgroup string, r *cri.LinuxContainerResources) error {
	for _, h := range c.all {
		if err := makeCgroup(h.mount + cgroup); err != nil {
			return err
		}
	}
	if kernel.V2() {
		if _, err := enableControllers(cgroupMount + cgroup); err != nil {
			return err
		}
	}
	return c.set(cgroup, r)
}

func (cgroupfs) set(cgroup string, r *cri.LinuxContainerResources) error {
	dir := kernel.Root("cpu") + cgroup
	if r.CpuShares != 0 {
		file, value := "/cpu.shares", r.CpuShares
		if kernel.V2() {
			file, value = "/cpu.weight", 1+(r.CpuShares-2)*9999/262142
		}
		if err := writeFile(dir+file, fmt.Sprint(value)); err != nil {
			return err
		}
	}
	if r.CpuQuota == 0 {
		return nil
	}
	return writeQuota(dir, r.CpuQuota, r.CpuPeriod)
}

// writeQuota writes quota and period in the order of the kubelet's cgroup library.
func writeQuota(dir string, quota, period int64) error {
	if kernel.V2() {
		if quota == kernel.Unlimited {
			return writeFile(dir+"/cpu.max", fmt.Sprint("max ", period))
		}
		return writeFile(dir+"/cpu.max", fmt.Sprint(quota, period))
	}
	// The period may be refused beside the old quota, and fit the new one.
	refused := writeFile(dir+"/cpu.cfs_period_us", fmt.Sprint(period))
	if err := writeFile(dir+"/cpu.cfs_quota_us", fmt.Sprint(quota)); err != nil || refused == nil {
		return err
	}
	return writeFile(dir+"/cpu.cfs_period_us", fmt.Sprint(period))
}

func (c cgroupfs) remove(parent string) error {
	var err error
	for _, h := range c.all {
		err = errors.Join(err, removeCgroup(h.mount+parent))
	}
	return err
}
