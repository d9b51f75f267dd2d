package node

import (
	"errors"
	"path"
	"runtime"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/cgroups/systemd"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// podSlices is the systemd driver. It uses the kubelet's own cgroup library,
// which sets the unit's properties over D-Bus and then writes the files.
type podSlices struct{}

func newSlices() (podCgroups, error) {
	var s podSlices
	return s, errors.Join(
		s.add("kubepods.slice", &cri.LinuxContainerResources{CpuShares: int64(runtime.NumCPU()) * 1024}),
		s.add("kubepods-burstable.slice", &cri.LinuxContainerResources{CpuShares: 1024}),
		s.add("kubepods-besteffort.slice", &cri.LinuxContainerResources{CpuShares: 2}),
	)
}

func (s podSlices) create(qos, uid string, r *cri.LinuxContainerResources) (string, error) {
	// A dash nests slices, so the UID's become underscores.
	slice := strings.ReplaceAll(path.Join("kubepods", qos, "pod"+strings.ReplaceAll(uid, "-", "_")), "/", "-") + ".slice"
	parent, err := systemd.ExpandSlice(slice)
	if err != nil {
		return "", err
	}
	return parent, s.add(slice, r)
}

func (s podSlices) add(slice string, r *cri.LinuxContainerResources) error {
	m, err := sliceManager(slice)
	if err != nil {
		return err
	}
	if err := m.Apply(-1); err != nil {
		return err
	}
	return s.set(slice, r)
}

func (podSlices) set(parent string, r *cri.LinuxContainerResources) error {
	m, err := sliceManager(path.Base(parent))
	if err != nil {
		return err
	}
	resources := &cgroups.Resources{
		SkipDevices: true, SkipFreezeOnSet: true, CpuQuota: r.CpuQuota, CpuPeriod: uint64(r.CpuPeriod),
	}
	if r.CpuShares != 0 {
		resources.CpuWeight = uint64(1 + (r.CpuShares-2)*9999/262142)
	}
	return m.Set(resources)
}

func (podSlices) remove(parent string) error {
	m, err := sliceManager(path.Base(parent))
	if err != nil {
		return err
	}
	return m.Destroy()
}

func sliceManager(slice string) (cgroups.Manager, error) {
	parent := "-.slice"
	if end := strings.LastIndex(slice, "-"); end >= 0 {
		parent = slice[:end] + ".slice"
	}
	return manager.New(&cgroups.Cgroup{
		Name: slice, Parent: parent, Systemd: true, Resources: &cgroups.Resources{SkipDevices: true, SkipFreezeOnSet: true},
	})
}
