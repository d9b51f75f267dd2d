package node

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/batch"
)

// relieve acts on a window of starvation, or only tells whom it would evict.
// The API server is asked without the lock.
func (n *Node) relieve(l *batchLoop, evict bool) {
	starved := l.Starvation()
	if starved == nil {
		l.wouldEvict = nil
	}
	if starved == nil || starved == l.handled || l.cancel != nil || !n.connected {
		return
	}
	var api batch.API
	if n.Kube != nil {
		api = n.Kube
	}
	act := starved.Plan
	if evict {
		act = starved.Evict
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	l.handled, l.cancel = starved, cancel
	go func() {
		defer cancel()
		pods, err := act(ctx, api)
		if err != nil {
			n.Log.Warn("a starved batch pod is passed over", zap.Error(err))
		}
		var names []string
		for _, p := range pods {
			names = append(names, p.String())
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		switch l.cancel = nil; {
		case evict && len(pods) > 0:
			l.Evicted(time.Now(), pods)
			n.counters.Evictions += uint64(len(pods))
			n.Log.Info("evicted", zap.Strings("pods", names), zap.Stringer("why", starved))
		case l.Starvation() != nil && !slices.Equal(names, l.wouldEvict):
			l.wouldEvict = names
			n.Log.Info("would evict", zap.Strings("pods", names), zap.Stringer("why", starved),
				zap.Bool("observe", l == &n.batch.observed), zap.Bool("credentials", api != nil))
		}
	}()
}
