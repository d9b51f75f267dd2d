package daemon

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/cputune/cputune/pkg/node"
	"github.com/cputune/cputune/pkg/rootfs"
	"github.com/cputune/cputune/pkg/topology"
)

const cpuManagerState = "/var/lib/kubelet/cpu_manager_state"

// KubeletPolicy returns the name of the kubelet's CPU manager policy.
func KubeletPolicy(root rootfs.Root) (string, error) {
	data, err := root.Read(cpuManagerState)
	if err != nil {
		return "", err
	}
	var state struct{ PolicyName string }
	if err := json.Unmarshal(data, &state); err != nil {
		return "", fmt.Errorf("%s: %w", cpuManagerState, err)
	}
	return state.PolicyName, nil
}

// survey reads the machine. Without the kubelet's state, as in a pod, its static
// policy shows in the cpusets that containers come with.
func survey() (node.Machine, error) {
	policy, _ := KubeletPolicy("/")
	machine, err := topology.Read(os.DirFS("/sys"))
	return node.Machine{Topology: machine, KubeletPolicy: policy}, err
}
