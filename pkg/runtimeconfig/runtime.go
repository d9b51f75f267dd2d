// Package runtimeconfig finds a node's container runtime, reads its NRI settings
// as the runtime would, and works out the change that turns NRI on.
package runtimeconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cputune/cputune/pkg/rootfs"
)

// The runtimes. k3s and RKE2 each run a containerd whose config they generate.
const (
	Containerd = "containerd"
	CRIO       = "crio"
	K3s        = "k3s"
	RKE2       = "rke2"
)

// NotFound says that Find returned nil.
const NotFound = "found no containerd, CRI-O, k3s or RKE2"

// Runtime is a container runtime as it is installed.
type Runtime struct {
	Name    string
	Version Version // of containerd or CRI-O; zero if unknown
	Config  string  // the main file
	Units   []string

	root     rootfs.Root
	socket   string
	programs []string
}

// known returns the runtimes, the likeliest first: beside any of the others, a
// plain containerd is probably Docker's.
func known() []Runtime {
	const rancherSocket = "/run/k3s/containerd/containerd.sock"
	return []Runtime{
		{
			Name: RKE2, Config: "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
			Units: []string{"rke2-server", "rke2-agent"}, socket: rancherSocket,
			programs: []string{"/var/lib/rancher/rke2/bin/containerd"},
		},
		{
			Name: K3s, Config: "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
			Units: []string{"k3s", "k3s-agent"}, socket: rancherSocket,
			programs: []string{"/var/lib/rancher/k3s/data/current/bin/containerd"},
		},
		{
			Name: CRIO, Config: "/etc/crio/crio.conf",
			Units: []string{"crio"}, socket: "/run/crio/crio.sock", programs: Programs("crio"),
		},
		{
			Name: Containerd, Config: "/etc/containerd/config.toml",
			Units: []string{"containerd"}, socket: "/run/containerd/containerd.sock", programs: Programs("containerd"),
		},
	}
}

// Names returns the names that Find takes.
func Names() []string { return []string{Containerd, CRIO, K3s, RKE2} }

// Find returns the named runtime, or with no name the one that the node has, if any.
// If it has several, one that is running wins. A config replaces the usual main file.
func Find(root rootfs.Root, name, config string) *Runtime {
	found := slices.DeleteFunc(known(), func(r Runtime) bool {
		if name != "" {
			return r.Name != name
		}
		return !root.Exists(r.Config) && !slices.ContainsFunc(r.programs, root.Exists)
	})
	if len(found) == 0 {
		return nil
	}
	r := &found[max(0, slices.IndexFunc(found, func(r Runtime) bool { return root.Exists(r.socket) }))]
	r.root = root
	r.Version = ProgramVersion(root, r.programs)
	if config != "" {
		r.Config = config
	}
	return r
}

// Reported returns the name and version in what a runtime calls itself over NRI.
// The result has no files.
func Reported(text string) *Runtime {
	r := &Runtime{Name: Containerd, Version: parseVersion(text)}
	if strings.Contains(strings.ToLower(text), "cri-o") {
		r.Name = CRIO
	}
	return r
}

func (r *Runtime) rancher() bool { return r.Name == K3s || r.Name == RKE2 }

func (r *Runtime) String() string {
	name := r.Name
	switch {
	case r.Name == CRIO:
		name = "CRI-O"
	case r.rancher():
		name += " with containerd"
	}
	if r.Version.Unknown() {
		return name + " (version unknown)"
	}
	return fmt.Sprintf("%s %s", name, r.Version)
}

// RestartCommand is how an operator restarts the runtime.
func (r *Runtime) RestartCommand() string {
	return "systemctl restart " + strings.Join(r.Units, " or ")
}

// Oldest returns the oldest release of its line that is safe. In earlier ones a
// plugin that registers while a container starts can deadlock the runtime.
func (r *Runtime) Oldest() Version {
	switch {
	case r.Name == CRIO:
		return Version{1, 31, 0}
	case r.Version[0] == 2:
		return Version{2, 0, 3}
	}
	return Version{1, 7, 16}
}

// TooOld reports whether the runtime is known to be older than Oldest.
func (r *Runtime) TooOld() bool { return !r.Version.Unknown() && r.Version.Before(r.Oldest()) }
