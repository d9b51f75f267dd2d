// Package rootfstest lays out a node's files in a temporary folder.
package rootfstest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cputune/cputune/pkg/rootfs"
)

// Files maps absolute paths to content. All are executable.
type Files map[string]string

// New returns a root that holds the files, and lasts as long as the test.
func New(t *testing.T, files Files) rootfs.Root {
	t.Helper()
	root := rootfs.Root(t.TempDir())
	files.Write(t, root)
	return root
}

// Write adds the files to a root.
func (f Files) Write(t *testing.T, root rootfs.Root) {
	t.Helper()
	for path, text := range f {
		path = string(root) + path
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
}
