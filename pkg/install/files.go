package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/cputune/cputune/pkg/rootfs"
)

// file is something that the node should have.
type file struct {
	path string
	kind kind
	data []byte // of a link, its target
	mode fs.FileMode
	// stageOutside keeps the temporary file out of its folder. The runtime refuses
	// to start over a stray executable among its plugins.
	stageOutside bool
}

// put gives the node the file, and reports whether that is a change. The journal is
// saved first, so that uninstall can undo an install that was cut short.
func (n *Node) put(j *journal, f file) (bool, error) {
	old, err := n.read(f.path, f.kind)
	exists := err == nil
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if exists && (f.kind == seed || bytes.Equal(old, f.data)) {
		return false, nil
	}

	e := entry{Path: f.path, Kind: f.kind, SHA256: digest(f.data)}
	switch {
	case !exists:
		n.act("create %s", f.path)
	case f.kind == toggle:
		e.Backup = backupDir + f.path
		n.act("edit %s (backup: %s)", f.path, e.Backup)
	default:
		n.act("replace %s", f.path)
	}
	if f.kind == toggle {
		fmt.Fprint(n.Out, diff(string(old), string(f.data)))
	}
	if n.DryRun {
		return true, nil
	}

	if e.Backup != "" {
		if err := j.makeDirs(n.Root, filepath.Dir(e.Backup), 0o700); err != nil {
			return false, err
		}
		if err := writeFile(n.Root, file{path: e.Backup, data: old, mode: 0o600}); err != nil {
			return false, err
		}
	}
	if err := j.makeDirs(n.Root, filepath.Dir(f.path), 0o755); err != nil {
		return false, err
	}
	j.record(e)
	if err := j.save(n.Root); err != nil {
		return false, err
	}
	return true, writeFile(n.Root, f)
}

// putFolder gives the node an empty folder, unless it has something there.
func (n *Node) putFolder(j *journal, dir string) error {
	if n.Root.Exists(dir) {
		return nil
	}
	return n.do(func() error {
		return errors.Join(j.makeDirs(n.Root, dir, 0o755), j.save(n.Root))
	}, "create %s/", dir)
}

// read returns a file's content, or a link's target.
func (n *Node) read(path string, k kind) ([]byte, error) {
	if k != link {
		return n.Root.Read(path)
	}
	at, err := n.Root.Entry(path)
	if err != nil {
		return nil, err
	}
	target, err := os.Readlink(at)
	return []byte(target), err
}

// writeFile replaces a file in one step. Somebody else's file keeps its mode and
// owner, and a link to it stays a link.
func writeFile(root rootfs.Root, f file) error {
	locate := root.Resolve
	if f.kind.ours() {
		locate = root.Entry
	}
	path, err := locate(f.path)
	if err != nil {
		return err
	}
	if f.kind == link {
		return renameio.Symlink(string(f.data), path)
	}
	stage := filepath.Dir(path)
	if f.stageOutside {
		stage = filepath.Dir(stage)
	}
	old, err := os.Stat(path)
	inherit := err == nil && !f.kind.ours()
	if inherit && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", f.path)
	} else if inherit {
		f.mode = old.Mode().Perm()
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(stage), renameio.WithStaticPermissions(f.mode))
	if err != nil {
		return fmt.Errorf("writing %s: %w", f.path, err)
	}
	defer pending.Cleanup() //nolint:errcheck // nothing is left to do after a replace, or about a failure
	if inherit {
		owner := old.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if _, err := pending.Write(f.data); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// makeDirs creates a folder and its parents, and notes those that are new.
func (j *journal) makeDirs(root rootfs.Root, dir string, mode fs.FileMode) error {
	if root.Exists(dir) || dir == "/" {
		return nil
	}
	parentMode := fs.FileMode(0o755)
	if strings.HasPrefix(dir, journalDir+"/") {
		parentMode = mode
	}
	if err := j.makeDirs(root, filepath.Dir(dir), parentMode); err != nil {
		return err
	}
	path, err := root.Resolve(dir)
	if err != nil {
		return err
	}
	if !slices.Contains(j.Dirs, dir) {
		j.Dirs = append(j.Dirs, dir)
	}
	return os.Mkdir(path, mode)
}

// remove deletes a file or link, if it is there.
func (n *Node) remove(path string) error {
	at, err := n.Root.Entry(path)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(at); errors.Is(err, fs.ErrNotExist) || slices.Contains(n.removed, path) {
		return nil
	}
	n.removed = append(n.removed, path)
	return n.do(func() error { return os.Remove(at) }, "remove %s", path)
}

// diff shows a change that is in one place, with the line before it.
func diff(old, changed string) string {
	a, b := slices.Collect(strings.Lines(old)), slices.Collect(strings.Lines(changed))
	var out strings.Builder
	show := func(mark string, lines []string) {
		for _, line := range lines {
			fmt.Fprintln(&out, strings.TrimRight("    "+mark+" "+line, " \r\n"))
		}
	}
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	show(" ", a[max(same-1, 0):same])
	a, b = a[same:], b[same:]
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	show("-", a)
	show("+", b)
	return out.String()
}
