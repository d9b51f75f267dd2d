package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// Only the holder of this lock acts on the node. Two instances that both
// adjusted a container would fail its creation.
func lockFile(runDir string) string { return filepath.Join(runDir, "lock") }

// tryLock returns the lock's file, and whether the lock was free.
func tryLock(runDir string) (lock *os.File, taken bool, err error) {
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, false, err
	}
	if lock, err = os.OpenFile(lockFile(runDir), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, false, err
	}
	return lock, unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil, nil
}

// waitForLock returns the lock, or nil if ctx ends first.
func waitForLock(ctx context.Context, runDir string, log *zap.Logger) (*os.File, error) {
	lock, taken, err := tryLock(runDir)
	if err != nil || taken {
		return lock, err
	}
	log.Info("another instance acts on this node; waiting for it to end", zap.String("lock", lock.Name()))
	notifyReady() // or the units ordered after ours wait too
	done := make(chan error, 1)
	go func() { done <- unix.Flock(int(lock.Fd()), unix.LOCK_EX) }()
	select {
	case err := <-done:
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
		return lock, nil
	case <-ctx.Done():
		return nil, nil
	}
}

// Running reports whether an instance holds the lock.
func Running(runDir string) bool {
	lock, err := os.Open(lockFile(runDir))
	if err != nil {
		return false
	}
	defer lock.Close()
	return unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}
