// Package record stores the originals: what the kubelet asked for, before
// anything was changed. The runtime cannot tell them later, because it keeps
// only the adjusted values.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/elastic"
	"github.com/cputune/cputune/pkg/placement"
)

// Version is the format of the stored files. Every release reads all earlier ones.
const Version = 1

// Pod is the record of one pod.
type Pod struct {
	Version   int    `json:"version"`
	Key       string `json:"key"`
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Cgroup is the parent of the containers' cgroups.
	Cgroup   cgroup.Path      `json:"cgroup"`
	Original cgroup.Bandwidth `json:"original"`
	// Estimate is the first original, moved by the containers' resizes alone: one
	// write of the kubelet's can cover several of those. It serves when no write is
	// seen, and is off where an init container or a pod-level limit decides the quota.
	Estimate cgroup.Bandwidth `json:"estimate,omitzero"`
	// Held is what the cgroup had when we last looked or wrote.
	Held cgroup.Bandwidth `json:"held"`
	// Owned is the fields that may differ from the original because of us.
	Owned      cgroup.Fields `json:"owned,omitempty"`
	Containers []*Container  `json:"containers"`
}

// State is where a container is in its life.
type State string

// A created container has a spec, but on containerd no cgroup yet.
const (
	Created State = "created"
	Running State = "running"
	Stopped State = "stopped"
)

// Spec is the CPU part of an OCI spec.
type Spec struct {
	cgroup.Values
	Shares uint64 `json:"shares,omitempty"`
}

// Container is the record of one container.
type Container struct {
	ID      string      `json:"id"`
	Name    string      `json:"name"`
	Sandbox string      `json:"sandbox"`
	Cgroup  cgroup.Path `json:"cgroup"`
	State   State       `json:"state"`

	Original Spec `json:"original"`
	// The runtime's stored spec: at creation, as last seen, and as it will be
	// if the last update succeeds. A spec that is none of these was resized.
	AtCreation Spec `json:"atCreation"`
	Seen       Spec `json:"seen"`
	Sent       Spec `json:"sent"`

	Held      cgroup.Bandwidth     `json:"held"`
	Owned     cgroup.Fields        `json:"owned,omitempty"`
	Placement placement.Assignment `json:"placement,omitzero"`
	Bank      *elastic.Bank        `json:"bank,omitempty"`
}

// decode reads a stored pod, and refuses one that could not have been written.
func decode(data []byte) (*Pod, error) {
	p := new(Pod)
	if err := json.Unmarshal(data, p); err != nil {
		return nil, err
	}
	if p.Version != Version {
		return nil, fmt.Errorf("format version %d is not known to this release", p.Version)
	}
	if p.Key == "" || !sound(p.Original, p.Held) || slices.ContainsFunc(p.Containers, func(c *Container) bool {
		if c == nil {
			return true
		}
		path, err := cgroup.ParsePath(string(c.Cgroup))
		return err != nil || path != c.Cgroup || path.Parent() != p.Cgroup ||
			!sound(c.Original.Bandwidth, c.AtCreation.Bandwidth, c.Seen.Bandwidth, c.Sent.Bandwidth, c.Held)
	}) || len(p.Containers) == 0 {
		return nil, errors.New("it holds impossible values")
	}
	return p, nil
}

func sound(all ...cgroup.Bandwidth) bool {
	return !slices.ContainsFunc(all, func(b cgroup.Bandwidth) bool { return !b.Valid() })
}
