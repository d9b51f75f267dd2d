package node

import (
	"slices"
	"strings"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/strategy"
)

// qosOf reads the class from where the kubelet put the pod. Guaranteed pods sit
// right under kubepods, and the others in a cgroup named after their class.
func qosOf(c *container) strategy.QoS {
	switch above := string(c.pod.Cgroup.Parent()); {
	case strings.Contains(above, "besteffort"):
		return strategy.BestEffort
	case strings.Contains(above, "burstable"):
		return strategy.Burstable
	case c.pod.own:
		return strategy.Guaranteed
	case c.requestMillis() == 0:
		return strategy.BestEffort
	}
	return strategy.Burstable
}

// requestMillis inverts the kubelet's shares = millicores × 1024 / 1000, where
// 2 stands for no request.
func (c *container) requestMillis() int64 {
	if c.Original.Shares <= 2 {
		return 0
	}
	return (int64(c.Original.Shares)*1000 + 1023) / 1024
}

// kubeletPinned reports whether the kubelet's static policy gave the container
// CPUs of its own.
func (c *container) kubeletPinned() bool {
	return c.facts.QoS == strategy.Guaranteed && !c.Original.CPUs.Empty() &&
		int64(c.Original.CPUs.Size())*1000 == c.requestMillis()
}

// sandboxed reports whether the container may run in a VM or under a kernel of
// its own, as with Kata or gVisor, where the host's cgroups and CPU numbers do
// not mean what they seem to. Handlers are named freely, so the known ones are listed.
func (c *container) sandboxed() bool {
	return c.handler != "" && !slices.ContainsFunc(
		[]string{"runc", "crun", "youki", "nvidia", "default", "performance", "high-performance"},
		func(known string) bool { return strings.HasPrefix(c.handler, known) })
}

// usesLegacyGPU reports whether NVIDIA's prestart hook adds the container's
// devices behind the runtime's back. Any update through the runtime re-applies
// the spec's device rules, and takes them away.
func usesLegacyGPU(ctr *api.Container) bool {
	return len(ctr.GetCDIDevices()) == 0 && slices.ContainsFunc(ctr.GetEnv(), func(variable string) bool {
		devices, ok := strings.CutPrefix(variable, "NVIDIA_VISIBLE_DEVICES=")
		return ok && devices != "" && devices != "void" && devices != "none"
	})
}
