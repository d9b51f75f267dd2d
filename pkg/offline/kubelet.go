package offline

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/nri/pkg/api"
	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
)

// The kubelet's bounds on CPU shares, from its pkg/kubelet/cm/helpers_linux.go.
const (
	minShares = 2
	maxShares = 262144
)

// quantity is an amount in thousandths.
type quantity int64

// UnmarshalYAML implements yaml.Unmarshaler.
func (q *quantity) UnmarshalYAML(node *yaml.Node) error {
	text := strings.TrimSpace(node.Value)
	// The parser would work through a huge exponent digit by digit.
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(exponent) <= len("+99") && len(text) < 64 {
		if amount, err := resource.ParseQuantity(text); err == nil && amount.Sign() >= 0 && amount.CmpInt64(1<<50) < 0 {
			*q = quantity(amount.MilliValue())
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a quantity such as 500m, 1.5 or 256Mi", node.Value)
}

// millicores is a quantity of CPU that a machine could have.
type millicores quantity

// UnmarshalYAML implements yaml.Unmarshaler.
func (m *millicores) UnmarshalYAML(node *yaml.Node) error {
	err := (*quantity)(m).UnmarshalYAML(node)
	if err == nil && *m > cpuset.Limit*1000 {
		return fmt.Errorf("%q is %d CPUs: for millicores, end it in a small m", node.Value, *m/1000)
	}
	return err
}

type resourceList struct {
	CPU    *millicores
	Memory *quantity
}

type resources struct {
	Requests, Limits resourceList
}

func value[Q quantity | millicores](q *Q) int64 { return int64(*cmp.Or(q, new(Q))) }

// requests defaults to the limits, as the API server does.
func (r resources) requests() resourceList {
	return resourceList{cmp.Or(r.Requests.CPU, r.Limits.CPU), cmp.Or(r.Requests.Memory, r.Limits.Memory)}
}

func (r resources) empty() bool {
	return value(r.requests().CPU)+value(r.requests().Memory)+value(r.Limits.CPU)+value(r.Limits.Memory) == 0
}

func (r resources) guaranteed() bool {
	cpu, memory := value(r.Limits.CPU), value(r.Limits.Memory)
	return cpu > 0 && memory > 0 && value(r.requests().CPU) == cpu && value(r.requests().Memory) == memory
}

func (s *podSpec) qos() strategy.QoS {
	all := []container{{Resources: s.Resources}}
	if s.Resources.empty() {
		all = slices.Concat(s.InitContainers, s.Containers)
	}
	switch {
	case !slices.ContainsFunc(all, func(c container) bool { return !c.Resources.empty() }):
		return strategy.BestEffort
	case slices.ContainsFunc(all, func(c container) bool { return !c.Resources.guaranteed() }):
		return strategy.Burstable
	default:
		return strategy.Guaranteed
	}
}

func (c container) sidecar() bool { return c.RestartPolicy == "Always" }

// peak returns the most of something that the pod's containers have at once.
func (s *podSpec) peak(of func(resources) *millicores) int64 {
	var running, most int64
	for _, c := range s.InitContainers {
		most = max(most, running+value(of(c.Resources)))
		if c.sidecar() {
			running += value(of(c.Resources))
		}
	}
	for _, c := range s.Containers {
		running += value(of(c.Resources))
	}
	return max(most, running)
}

// cpu returns the millicores of the pod's cgroup. It has a limit only if the
// pod sets one, or every container does.
func (s *podSpec) cpu() (request, limit int64) {
	overhead := value(s.Overhead.CPU)
	request = cmp.Or(value(s.Resources.Requests.CPU), s.peak(func(r resources) *millicores { return r.requests().CPU })) + overhead
	if limit := value(s.Resources.Limits.CPU); limit > 0 {
		return request, limit + overhead
	}
	if slices.ContainsFunc(slices.Concat(s.InitContainers, s.Containers), func(c container) bool { return value(c.Resources.Limits.CPU) == 0 }) {
		return request, 0
	}
	return request, s.peak(func(r resources) *millicores { return r.Limits.CPU }) + overhead
}

func cpuResources(requestMillis, limitMillis int64) *api.LinuxResources {
	cpu := &api.LinuxCPU{
		Shares: api.UInt64(uint64(min(max(requestMillis*1024/1000, minShares), maxShares))),
		Period: api.UInt64(uint64(cgroup.DefaultPeriod)),
	}
	if limitMillis > 0 {
		cpu.Quota = api.Int64(max(limitMillis*cgroup.DefaultPeriod/1000, cgroup.MinQuota))
	}
	return &api.LinuxResources{Cpu: cpu}
}

func podCgroup(qos strategy.QoS, uid string) string {
	if qos == strategy.Guaranteed {
		return "/kubepods/pod" + uid
	}
	return path.Join("/kubepods", strings.ToLower(string(qos)), "pod"+uid)
}

func describe(meta metadata, spec *podSpec, uid string) (Pod, error) {
	if len(spec.Containers) == 0 {
		return Pod{}, errors.New("it has no containers")
	}
	parent := podCgroup(spec.qos(), uid)
	pod := Pod{Sandbox: &api.PodSandbox{
		Id: uid, Uid: uid, Name: meta.Name, Namespace: meta.Namespace,
		Labels: meta.Labels, Annotations: meta.Annotations,
		// The handler is in the RuntimeClass, which is mostly named after it.
		RuntimeHandler: spec.RuntimeClassName,
		Linux:          &api.LinuxPodSandbox{CgroupParent: parent, PodResources: cpuResources(spec.cpu())},
	}}
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		request, limit := value(c.Resources.requests().CPU), value(c.Resources.Limits.CPU)
		id := fmt.Sprintf("%s-%d", uid, i)
		described := &api.Container{
			Id: id, PodSandboxId: uid, Name: c.Name, State: api.ContainerState_CONTAINER_RUNNING,
			Linux: &api.LinuxContainer{
				CgroupsPath: path.Join(parent, id),
				Resources:   cpuResources(request, cmp.Or(limit, value(spec.Resources.Limits.CPU))),
			},
		}
		for _, v := range c.Env {
			described.Env = append(described.Env, v.Name+"="+v.Value)
		}
		if i < len(spec.InitContainers) && !c.sidecar() {
			pod.Init = append(pod.Init, described)
		} else {
			pod.Containers = append(pod.Containers, described)
		}
	}
	return pod, nil
}
