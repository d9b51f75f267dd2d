package daemon

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/strategy"
)

// labelsFile caches the node's labels from the API. The daemon cannot wait for
// them at its start: the API server may be a pod on this very node.
func (c Config) labelsFile() string { return filepath.Join(c.StateDir, "node-labels.json") }

func (in *instance) loadLabels() {
	var labels map[string]string
	if data, err := os.ReadFile(in.cfg.labelsFile()); err == nil && in.kube != nil && json.Unmarshal(data, &labels) == nil {
		in.labels.Store(&labels)
	}
}

func (in *instance) currentIdentity() strategy.NodeIdentity {
	identity := in.identity
	if labels := in.labels.Load(); identity.Labels == nil && labels != nil {
		identity.Labels = *labels
	}
	return identity
}

func (in *instance) wantsLabels() bool {
	s := in.loaded.Load().strategy
	return in.kube != nil && in.identity.Labels == nil && s != nil && s.UsesNodeLabels
}

// followLabels fetches the node's labels for each new strategy that uses them,
// and tries again until that has worked.
func (in *instance) followLabels(ctx context.Context, fetched chan<- struct{}) {
	var retry <-chan time.Time
	for backoff := time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-in.relabel:
		case <-retry:
		}
		if retry = nil; !in.wantsLabels() {
			continue
		}
		labels, err := in.kube.NodeLabels(ctx)
		if err != nil {
			in.log.Warn("cannot get the node's labels", zap.Error(err), zap.Duration("retryIn", backoff))
			retry, backoff = time.After(backoff), min(2*backoff, 5*time.Minute)
			continue
		}
		in.labels.Store(&labels)
		nudge(fetched)
		if data, err := json.Marshal(labels); err == nil {
			_ = renameio.WriteFile(in.cfg.labelsFile(), data, 0o600) // only a cache
		}
	}
}
