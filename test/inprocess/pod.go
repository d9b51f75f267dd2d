package inprocess

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/containerd/nri/pkg/api"
	"google.golang.org/protobuf/proto"
)

const (
	podParent = "/kubepods/burstable"
	period    = 100_000
)

// PodSpec describes a pod. Its containers are named c0, c1 and so on.
type PodSpec struct {
	Namespace   string // "default" if empty
	Name        string
	Handler     string // the runtime class's
	Labels      map[string]string
	Annotations map[string]string // of the pod and of each container
	Limits      []int64           // of each container, in thousandths of a CPU
}

// Pod is a running pod. Its containers hold the runtime's stored spec, with the plugins' adjustments.
type Pod struct {
	*api.PodSandbox
	Containers []*api.Container
}

// Limit returns the resources that the kubelet asks for, given a limit in thousandths of a CPU.
func Limit(millis int64) *api.LinuxResources {
	return &api.LinuxResources{Cpu: &api.LinuxCPU{
		Quota: api.Int64(millis * period / 1000), Period: api.UInt64(period), Shares: api.UInt64(2),
	}}
}

// RunPod makes the pod's cgroup as the kubelet does, and starts the pod and its containers.
func (r *Runtime) RunPod(ctx context.Context, spec PodSpec) (*Pod, error) {
	serial := r.serial.Add(1)
	uid := fmt.Sprintf("%08x-0000-4000-8000-000000000000", serial)
	var sum int64
	for _, limit := range spec.Limits {
		sum += limit
	}
	p := &Pod{PodSandbox: &api.PodSandbox{
		Id: fmt.Sprintf("%064x", serial), Uid: uid, Name: spec.Name, Namespace: cmp.Or(spec.Namespace, "default"),
		Labels: spec.Labels, Annotations: spec.Annotations, RuntimeHandler: spec.Handler,
		Linux: &api.LinuxPodSandbox{CgroupParent: podParent + "/pod" + uid, PodResources: Limit(sum)},
	}}
	if err := r.cgroups.create(p.Linux.CgroupParent); err != nil {
		return nil, err
	}
	if err := r.cgroups.set(p.Linux.CgroupParent, p.Linux.PodResources); err != nil {
		return nil, err
	}

	nri := r.nri.Load()
	defer nri.BlockPluginSync().Unblock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods[p.Id] = p
	if err := nri.RunPodSandbox(ctx, &api.RunPodSandboxRequest{Pod: p.PodSandbox}); err != nil {
		return nil, err
	}
	for i, limit := range spec.Limits {
		id := fmt.Sprintf("%064x", r.serial.Add(1))
		c := &api.Container{
			Id: id, PodSandboxId: p.Id, Name: fmt.Sprint("c", i), Annotations: spec.Annotations,
			Linux: &api.LinuxContainer{CgroupsPath: p.Linux.CgroupParent + "/" + id, Resources: Limit(limit)},
		}
		if err := r.start(ctx, p, c); err != nil {
			return nil, fmt.Errorf("start %s of %s: %w", c.Name, p.Name, err)
		}
	}
	return p, nil
}

func (r *Runtime) start(ctx context.Context, p *Pod, c *api.Container) error {
	nri := r.nri.Load()
	// NRI edits the request as it goes.
	created, err := nri.CreateContainer(ctx, &api.CreateContainerRequest{Pod: p.PodSandbox, Container: proto.CloneOf(c)})
	if err != nil {
		return err
	}
	overlay(c.Linux.Resources, created.GetAdjust().GetLinux().GetResources())
	c.State = api.ContainerState_CONTAINER_CREATED
	if err := nri.PostCreateContainer(ctx, &api.PostCreateContainerRequest{Pod: p.PodSandbox, Container: c}); err != nil {
		return err
	}
	if err := r.cgroups.create(c.Linux.CgroupsPath); err != nil {
		return err
	}
	p.Containers = append(p.Containers, c)
	if err := r.cgroups.set(c.Linux.CgroupsPath, c.Linux.Resources); err != nil {
		return err
	}
	if err := nri.StartContainer(ctx, &api.StartContainerRequest{Pod: p.PodSandbox, Container: c}); err != nil {
		return err
	}
	c.State = api.ContainerState_CONTAINER_RUNNING
	return nri.PostStartContainer(ctx, &api.PostStartContainerRequest{Pod: p.PodSandbox, Container: c})
}

// Update updates a container. It returns what NRI merged from the plugins' answers, which is nil if they let the
// request pass untouched.
func (r *Runtime) Update(ctx context.Context, p *Pod, c *api.Container, request *api.LinuxResources) (*api.LinuxResources, error) {
	nri := r.nri.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	answer, err := nri.UpdateContainer(ctx, &api.UpdateContainerRequest{
		Pod: p.PodSandbox, Container: c, LinuxResources: proto.CloneOf(request),
	})
	if err != nil {
		return nil, err
	}
	var merged *api.LinuxResources
	for _, update := range answer.GetUpdate() {
		if update == nil { // NRI's stand-in for no answer
			continue
		}
		if update.ContainerId != c.Id {
			return nil, fmt.Errorf("an update of %s was answered with one of %q", c.Id, update.ContainerId)
		}
		merged = update.GetLinux().GetResources()
	}
	if err := r.apply(c, cmp.Or(merged, request)); err != nil {
		return nil, err
	}
	return merged, nri.PostUpdateContainer(ctx, &api.PostUpdateContainerRequest{Pod: p.PodSandbox, Container: c})
}

// RemovePod stops and removes a pod, its containers and their cgroups.
func (r *Runtime) RemovePod(ctx context.Context, p *Pod) error {
	nri := r.nri.Load()
	defer nri.BlockPluginSync().Unblock()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pods, p.Id)
	var errs []error
	for _, c := range p.Containers {
		errs = append(errs, r.cgroups.remove(c.Linux.CgroupsPath))
		c.State = api.ContainerState_CONTAINER_STOPPED
		_, err := nri.StopContainer(ctx, &api.StopContainerRequest{Pod: p.PodSandbox, Container: c})
		errs = append(errs, err, nri.RemoveContainer(ctx, &api.RemoveContainerRequest{Pod: p.PodSandbox, Container: c}))
	}
	return errors.Join(append(errs,
		nri.StopPodSandbox(ctx, &api.StopPodSandboxRequest{Pod: p.PodSandbox}),
		r.cgroups.remove(p.Linux.CgroupParent),
		nri.RemovePodSandbox(ctx, &api.RemovePodSandboxRequest{Pod: p.PodSandbox}))...)
}

// apply stores an update in the spec and, like containerd, writes the whole spec again.
func (r *Runtime) apply(c *api.Container, update *api.LinuxResources) error {
	overlay(c.Linux.Resources, update)
	return r.cgroups.set(c.Linux.CgroupsPath, c.Linux.Resources)
}

// overlay copies what is set in from. As in CRI, zero means not set.
func overlay(to, from *api.LinuxResources) {
	cpu := from.GetCpu()
	if cpu.GetQuota().GetValue() != 0 {
		to.Cpu.Quota = cpu.Quota
	}
	if cpu.GetPeriod().GetValue() != 0 {
		to.Cpu.Period = cpu.Period
	}
	to.Cpu.Cpus, to.Cpu.Mems = cmp.Or(cpu.GetCpus(), to.Cpu.Cpus), cmp.Or(cpu.GetMems(), to.Cpu.Mems)
	if to.Unified == nil {
		to.Unified = map[string]string{}
	}
	maps.Copy(to.Unified, from.GetUnified())
}
