package offline

import (
	"slices"

	"github.com/containerd/nri/pkg/api"

	"github.com/cputune/cputune/pkg/node"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
)

// Plan asks the daemon's own code what each pod would get, alone on the machine.
func Plan(s *strategy.Strategy, machine *topology.Topology, pods []Pod) report.Status {
	status := node.Preview(s, machine, nil, nil)
	for _, pod := range pods {
		preview := func(containers ...*api.Container) report.Pod {
			return node.Preview(s, machine, []*api.PodSandbox{pod.Sandbox}, containers).Pods[0]
		}
		var first []report.Container
		for _, c := range pod.Init {
			first = append(first, preview(c).Containers...)
		}
		running := preview(pod.Containers...)
		running.Containers = slices.Concat(first, running.Containers)
		status.Pods = append(status.Pods, running)
	}
	status.ProposedWarnings = s.Warnings
	return status
}
