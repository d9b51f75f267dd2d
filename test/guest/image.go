package guest

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/cputune/cputune/test/node"
)

//go:embed image.sh
var recipe string

// cachedImage returns the directory that holds the guest's disk, kernel and initrd. The first call builds them, which
// needs root and a Debian mirror.
func cachedImage(ctx context.Context) (string, error) {
	return node.Cached("guest", recipe, func(dir string) error {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		build := exec.CommandContext(ctx, "sh", "-c", recipe, "image.sh", dir)
		// In namespaces of its own, an interrupted build leaves no process and no mount under the directory.
		build.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWPID}
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("it needs root, mmdebstrap and e2fsprogs: %w\n%s", err, out)
		}
		return nil
	})
}
