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

var (
	//go:embed image.sh
	imageRecipe string
	//go:embed qemu.sh
	qemuRecipe string
)

// cached returns the directory that a recipe fills. The first call runs it, which needs root and a Debian mirror.
func cached(ctx context.Context, name, recipe string) (string, error) {
	return node.Cached(name, recipe, func(dir string) error {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		build := exec.CommandContext(ctx, "sh", "-c", recipe, name, dir)
		// In namespaces of its own, an interrupted build leaves no process and no mount under the directory.
		build.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWPID}
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("it needs root, mmdebstrap and e2fsprogs: %w\n%s", err, out)
		}
		return nil
	})
}
