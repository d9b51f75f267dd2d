package guest

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

//go:embed image.sh
var recipe string

// Image returns the directory that holds the guest's disk, kernel and initrd. The first call builds them, which
// needs root and a Debian mirror, and reports to progress.
func Image(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "cputune")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(cache, "guest.lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}

	key := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(cache, fmt.Sprintf("guest-%x", key[:6]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	partial := filepath.Join(cache, "guest.partial")
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.Mkdir(partial, 0o700); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)

	fmt.Fprintf(progress, "building the guest's image in %s (once, a few minutes)\n", dir)
	build := exec.CommandContext(ctx, "sh", "-c", recipe, "image.sh", partial)
	// In namespaces of its own, an interrupted build leaves no process and no mount under the directory.
	build.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWPID}
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the guest's image (needs root, mmdebstrap and e2fsprogs): %w\n%s", err, out)
	}
	return dir, os.Rename(partial, dir)
}
