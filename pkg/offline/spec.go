package offline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/nri/pkg/api"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

// Spec is a container's OCI spec.
type Spec struct {
	text []byte
	spec specs.Spec
}

// ReadSpec reads a config.json.
func ReadSpec(text []byte) (*Spec, error) {
	s := &Spec{text: bytes.TrimPrefix(text, []byte("\ufeff"))}
	if err := json.Unmarshal(s.text, &s.spec); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(s.text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, fmt.Errorf("not an OCI spec: %w", err)
	}
	switch {
	case s.spec.Version == "":
		return nil, errors.New("not an OCI spec: it has no ociVersion (for a Kubernetes manifest, use --pod)")
	case s.annotation("io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType") == "sandbox":
		return nil, errors.New("this is the spec of a pod's sandbox, which is never tuned: give that of one of its containers")
	}
	return s, nil
}

// annotation reads what containerd and CRI-O each keep under a key of their own.
func (s *Spec) annotation(containerd, crio string) string {
	return cmp.Or(s.spec.Annotations[containerd], s.spec.Annotations[crio])
}

// Pod describes the container as the only one of its pod. A spec does not hold
// its pod's labels, and only the runtimes of Kubernetes write its namespace.
func (s *Spec) Pod(namespace string, labels map[string]string) Pod {
	const uid = "offline"
	linux := cmp.Or(s.spec.Linux, &specs.Linux{})
	resources := api.FromOCILinuxResources(cmp.Or(linux.Resources, &specs.LinuxResources{}), nil)
	parent := podCgroup(specQoS(linux.CgroupsPath, resources.GetCpu()), uid)
	return Pod{
		Sandbox: &api.PodSandbox{
			Id: uid, Uid: uid,
			Name:      cmp.Or(s.annotation("io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"), s.spec.Hostname, "pod"),
			Namespace: cmp.Or(s.annotation("io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"), namespace),
			Labels:    labels, Annotations: s.spec.Annotations,
			Linux: &api.LinuxPodSandbox{CgroupParent: parent, PodResources: resources},
		},
		Containers: []*api.Container{{
			Id: "container", PodSandboxId: uid, State: api.ContainerState_CONTAINER_RUNNING,
			Name:  cmp.Or(s.annotation("io.kubernetes.cri.container-name", "io.kubernetes.container.name"), "container"),
			Env:   s.env(),
			Linux: &api.LinuxContainer{CgroupsPath: parent + "/container", Resources: resources},
		}},
	}
}

func (s *Spec) env() []string { return cmp.Or(s.spec.Process, &specs.Process{}).Env }

func specQoS(cgroupsPath string, cpu *api.LinuxCPU) strategy.QoS {
	switch {
	case strings.Contains(cgroupsPath, "besteffort"):
		return strategy.BestEffort
	case strings.Contains(cgroupsPath, "burstable"):
		return strategy.Burstable
	case strings.Contains(cgroupsPath, "kubepods"):
		return strategy.Guaranteed
	case cpu.GetQuota().GetValue() > 0 || cpu.GetShares().GetValue() > minShares:
		return strategy.Burstable
	default:
		return strategy.BestEffort
	}
}

// Tuned returns the spec with what was proposed for c. Like the runtime's
// stored spec, it has the base quota and not an elastic ceiling. Every other
// member keeps its value and its place, known to us or not.
func (s *Spec) Tuned(c *report.Container) (json.RawMessage, error) {
	text, was, now := json.RawMessage(s.text), c.Original, *cmp.Or(c.Proposed, &c.Original)
	var err error
	set := func(value string, path ...string) {
		if err == nil {
			text, err = setMember(text, path, json.RawMessage(value))
		}
	}
	setCPU := func(name, value string) { set(value, "linux", "resources", "cpu", name) }
	if quota := cmp.Or(c.ProposedBaseQuota, was.Quota); quota != was.Quota || now.Period != was.Period {
		setCPU("quota", strconv.FormatInt(quota, 10))
		setCPU("period", strconv.FormatInt(now.Period, 10))
	}
	if now.Burst != was.Burst {
		setCPU("burst", strconv.FormatInt(now.Burst, 10))
	}
	if now.CPUs != was.CPUs {
		setCPU("cpus", strconv.Quote(now.CPUs.String()))
	}
	if now.Mems != was.Mems {
		setCPU("mems", strconv.Quote(now.Mems.String()))
	}
	return text, err
}

// setMember sets a member of nested objects, making those that are missing.
func setMember(object json.RawMessage, path []string, value json.RawMessage) (json.RawMessage, error) {
	if len(path) == 0 {
		return value, nil
	}
	members := json.NewDecoder(bytes.NewReader(object))
	if opening, err := members.Token(); err != nil || opening != json.Delim('{') {
		return setMember(json.RawMessage("{}"), path, value) // absent or null
	}
	separator := ""
	for members.More() {
		name, err := members.Token()
		var old json.RawMessage
		if err = errors.Join(err, members.Decode(&old)); err != nil {
			return nil, err
		}
		if name == path[0] {
			end := int(members.InputOffset())
			inner, err := setMember(old, path[1:], value)
			return slices.Concat(object[:end-len(old)], inner, object[end:]), err
		}
		separator = ","
	}
	inner, err := setMember(nil, path[1:], value)
	end := bytes.LastIndexByte(object, '}')
	return fmt.Appendf(nil, "%s%s%q:%s}", object[:end], separator, path[0], inner), err
}
