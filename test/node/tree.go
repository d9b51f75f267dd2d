package node

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cputune/cputune/test/kernel"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	treePrefix  = "cputune-test-"
)

// hierarchy is one mounted cgroup hierarchy.
type hierarchy struct {
	controllers string // as in /proc/self/cgroup; empty on v2
	mount       string
	parent      string // the folder in which a node's root is made
}

func hierarchies() ([]hierarchy, error) {
	if kernel.V2() {
		// A v2 cgroup that holds processes, as ours does, cannot hand out controllers.
		return []hierarchy{{mount: cgroupMount, parent: cgroupMount}}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var all []hierarchy
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		mount := filepath.Join(cgroupMount, strings.TrimPrefix(fields[1], "name="))
		if _, err := os.Stat(mount); fields[1] != "" && err == nil {
			// Below the caller's own cgroup, the node stays inside the caller's limits.
			all = append(all, hierarchy{fields[1], mount, filepath.Join(mount, fields[2])})
		}
	}
	return all, nil
}

// cgroupTree is a node's root cgroup in every hierarchy. Its keeper holds a
// lock on each, which tells a live tree from one whose keeper was killed.
type cgroupTree struct {
	name    string
	roots   []*os.File
	enabled []string // v2 controllers that we turned on in the machine's root
}

func makeCgroupTree() (*cgroupTree, error) {
	tree := &cgroupTree{name: treePrefix + strings.ToLower(rand.Text()[:8])}
	all, err := hierarchies()
	if err != nil {
		return tree, err
	}
	if kernel.V2() {
		if tree.enabled, err = enableControllers(cgroupMount); err != nil {
			return tree, err
		}
	}
	for _, h := range all {
		if err := tree.addRoot(h.parent); err != nil {
			return tree, fmt.Errorf("making the node's cgroup: %w", err)
		}
	}
	return tree, nil
}

func (t *cgroupTree) addRoot(parent string) error {
	// No other keeper may look at our root between its mkdir and its lock.
	turn, err := lockDir(parent, 0)
	if err != nil {
		return err
	}
	defer turn.Close()
	others, _ := filepath.Glob(filepath.Join(parent, treePrefix+"*"))
	for _, other := range others {
		if abandoned, err := lockDir(other, unix.LOCK_NB); err == nil {
			_ = errors.Join(removeCgroup(other), abandoned.Close())
		}
	}
	dir := filepath.Join(parent, t.name)
	if err := makeCgroup(dir); err != nil {
		return err
	}
	root, err := lockDir(dir, 0)
	if err == nil {
		t.roots = append(t.roots, root)
	}
	return err
}

func lockDir(path string, flags int) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|flags); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func (t *cgroupTree) remove() error {
	var err error
	for _, root := range t.roots {
		// A cgroup stays busy for a moment after its last process has gone.
		err = errors.Join(err, retry(Patience, func() error { return removeCgroup(root.Name()) }), root.Close())
	}
	for _, controller := range t.enabled {
		// The kernel refuses while another node uses it.
		_ = writeFile(filepath.Join(cgroupMount, "cgroup.subtree_control"), "-"+controller)
	}
	return err
}

// enterCgroupTree makes the tree this thread's cgroup root, and moves the
// process to its child "system".
func enterCgroupTree(name string) error {
	all, err := hierarchies()
	if err != nil {
		return err
	}
	for _, h := range all {
		if err := writeFile(filepath.Join(h.parent, name, "cgroup.procs"), "0"); err != nil {
			return err
		}
	}
	v2 := kernel.V2()
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWCGROUP), unix.Unmount(cgroupMount, unix.MNT_DETACH)); err != nil {
		return fmt.Errorf("leaving the machine's cgroups: %w", err)
	}
	if v2 {
		err = mount("cgroup2", cgroupMount, "")
	} else {
		err = mountV1(all)
	}
	if err != nil {
		return err
	}
	for _, h := range all {
		system := filepath.Join(h.mount, "system")
		if err := errors.Join(makeCgroup(system), writeFile(filepath.Join(system, "cgroup.procs"), "0")); err != nil {
			return err
		}
	}
	if v2 {
		_, err = enableControllers(cgroupMount)
	}
	return err
}

func mountV1(all []hierarchy) error {
	if err := mount("tmpfs", cgroupMount, "mode=755"); err != nil {
		return err
	}
	for _, h := range all {
		options := h.controllers
		if strings.HasPrefix(options, "name=") {
			options = "none," + options
		}
		if err := errors.Join(os.Mkdir(h.mount, 0o755), mount("cgroup", h.mount, options)); err != nil {
			return err
		}
		if names := strings.Split(h.controllers, ","); len(names) > 1 {
			for _, name := range names {
				if err := os.Symlink(h.controllers, filepath.Join(cgroupMount, name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// enableControllers gives a v2 cgroup's children what a runtime needs, and
// returns the controllers that were off.
func enableControllers(dir string) ([]string, error) {
	file := filepath.Join(dir, "cgroup.subtree_control")
	on, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var enabled []string
	for _, controller := range []string{"cpu", "cpuset", "memory", "pids"} {
		if slices.Contains(strings.Fields(string(on)), controller) {
			continue
		}
		if err := writeFile(file, "+"+controller); err != nil {
			return enabled, fmt.Errorf("enabling the %s controller: %w", controller, err)
		}
		enabled = append(enabled, controller)
	}
	return enabled, nil
}

// makeCgroup makes a cgroup that can take processes, unless it exists.
func makeCgroup(dir string) error {
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	// A v1 cpuset starts empty.
	if _, err := os.Stat(filepath.Join(dir, "cpuset.effective_cpus")); err != nil {
		return nil
	}
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		list, err := os.ReadFile(filepath.Join(filepath.Dir(dir), file))
		if err != nil {
			return err
		}
		if err := writeFile(filepath.Join(dir, file), string(list)); err != nil {
			return err
		}
	}
	return nil
}

// removeCgroup removes a cgroup and those below it, if it exists.
func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

func writeFile(path, text string) error { return os.WriteFile(path, []byte(text), 0o644) }
