package cgroup

import (
	"fmt"
	"path"
	"strings"
)

// Path names a cgroup from the root of the hierarchy. It is clean and absolute.
type Path string

// Root is the top of the hierarchy.
const Root Path = "/"

// ParsePath reads an OCI cgroupsPath: a plain path under the cgroupfs driver,
// or "slice:prefix:name" under systemd.
func ParsePath(oci string) (Path, error) {
	dir := oci
	if parts := strings.Split(oci, ":"); len(parts) == 3 && !strings.Contains(oci, "/") {
		dir = slicePath(parts[0]) + "/" + parts[1] + "-" + parts[2] + ".scope"
	}
	if !path.IsAbs(dir) || path.Clean(dir) != dir || Path(dir) == Root || strings.ContainsRune(dir, 0) {
		return "", fmt.Errorf("cgroup path %.200q is neither a clean absolute path nor slice:prefix:name", oci)
	}
	return Path(dir), nil
}

// ParseParent reads a pod's cgroup parent, which CRI-O gives as the name of a slice.
func ParseParent(parent string) Path {
	if !path.IsAbs(parent) {
		parent = slicePath(parent)
	}
	return Path(path.Join("/", parent))
}

// slicePath nests a slice as systemd does: a-b.slice is in a.slice.
func slicePath(slice string) string {
	const longestUnit = 255
	name := strings.TrimSuffix(slice, ".slice")
	switch {
	case name == "-":
		return ""
	case len(slice) > longestUnit:
		return "/" // makes the whole unclean
	case name == "":
		name = "system"
	}
	var dir strings.Builder
	for i := range len(name) + 1 {
		if i == len(name) || name[i] == '-' {
			dir.WriteString("/" + name[:i] + ".slice")
		}
	}
	return dir.String()
}

// Parent returns the cgroup that holds p.
func (p Path) Parent() Path { return Path(path.Dir(string(p))) }

// Top returns the ancestor of p just below the root.
func (p Path) Top() Path {
	for p.Parent() != Root {
		p = p.Parent()
	}
	return p
}

// Systemd reports whether a systemd unit owns the cgroup.
func (p Path) Systemd() bool {
	return strings.HasSuffix(string(p), ".slice") || strings.Contains(string(p), ".scope")
}

// IsPod reports whether this is the cgroup that the kubelet made for the pod.
// Any other parent may hold strangers.
func (p Path) IsPod(uid string) bool {
	name := path.Base(string(p))
	return uid != "" && (name == "pod"+uid ||
		strings.HasSuffix(name, "-pod"+strings.ReplaceAll(uid, "-", "_")+".slice"))
}

// Holds reports whether a cgroup at p, which has got, already has want.
func (p Path) Holds(got, want Bandwidth) bool {
	return got.Same(want) || p.Systemd() && got == want.Rounded()
}
