package daemon

import (
	"context"
	"os"
	"path/filepath"
)

// Files returns what a daemon leaves in its folders. They are named one by one,
// since RunDir and StateDir may hold other things too.
func (c Config) Files() []string {
	return []string{
		filepath.Join(c.RunDir, "pods"), filepath.Join(c.RunDir, "credit.json"),
		filepath.Join(c.RunDir, "control.sock"), lockFile(c.RunDir),
		filepath.Join(c.StateDir, "last-good.json"), c.labelsFile(), c.switchPath(),
	}
}

// Restore puts the originals back on a node whose daemon is gone for good, and
// leaves the switch as it was.
func Restore(ctx context.Context, cfg Config) error {
	if _, err := os.Stat(cfg.switchPath()); err != nil {
		defer os.Remove(cfg.switchPath())
	}
	return Disable(ctx, cfg)
}
