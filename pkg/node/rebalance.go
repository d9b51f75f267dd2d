package node

import (
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/placement"
	"github.com/cputune/cputune/pkg/rebalance"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

const (
	causeRebalance cause = "rebalance"
	// logDrift is how many points the average load moves before it is logged again.
	logDrift = 10
)

// rebalanceState is the domains' load, sampled while containers are confined to them.
type rebalanceState struct {
	rebalance.Rebalancer
	settings     *strategy.Rebalance
	last, logged []report.Assessment
	usage        map[string]time.Duration // by container, at sampled
	sampled, due time.Time
}

func (c *container) confined() bool { return c.live() && c.Placement.Within != "" }

func (n *Node) planRebalance() {
	r := &n.rebalance
	if settings := n.policy.Node.Rebalance; settings != r.settings {
		r.settings, r.last, r.logged = settings, nil, nil
	}
	if r.settings != nil && !n.closed && n.Load != nil {
		for _, c := range n.containers {
			if !c.confined() {
				continue
			}
			if r.due.IsZero() {
				_, _ = n.Load() // starts the span; a failure is told at its end
				n.sampleConfined(time.Now())
			}
			return
		}
	}
	r.last, r.usage, r.due = nil, nil, time.Time{}
}

// sampleConfined returns each confined container's millicores since the last call.
func (n *Node) sampleConfined(now time.Time) map[string]int64 {
	r := &n.rebalance
	usage, millis := map[string]time.Duration{}, map[string]int64{}
	for id, c := range n.containers {
		if !c.confined() || c.State != record.Running {
			continue
		}
		if used, err := n.Cgroups.Usage(c.Cgroup); err == nil {
			if before, seen := r.usage[id]; seen {
				millis[id] = int64(1000 * (used - before).Seconds() / now.Sub(r.sampled).Seconds())
			}
			usage[id] = used
		}
	}
	r.usage, r.sampled, r.due = usage, now, n.next(now.Add(rebalance.Interval/2), rebalance.Interval)
	n.wake(r.due)
	return millis
}

func (n *Node) tickRebalance(now time.Time) {
	r := &n.rebalance
	if !n.due(r.due, now) {
		return
	}
	usage := n.sampleConfined(now)
	if n.policy.Node.Rebalance != r.settings {
		return // a reload is under way
	}
	load, err := n.Load()
	if err != nil {
		n.Log.Warn("cannot read the CPUs' load", zap.Error(err))
		return
	}
	in, _ := n.placementInput()
	in.Load = load
	balance, move := r.Step(now, in, placement.Place(in), usage)
	near := func(a, b report.Assessment) bool {
		return a.Within == b.Within && math.Abs(a.Average-b.Average) < logDrift
	}
	if r.last = balance.Levels; move != nil || !slices.EqualFunc(r.last, r.logged, near) {
		r.logged = r.last
		for _, level := range r.last {
			n.Log.Info("assessed the domains' load", zap.String("within", string(level.Within)),
				zap.Float64("configuredLow", balance.Low), zap.Float64("configuredHigh", balance.High), zap.Bool("deviation", balance.Deviation),
				zap.Float64("average", level.Average), zap.Float64("low", level.Low), zap.Float64("high", level.High),
				zap.Float64s("usage", level.Usage))
		}
	}
	if move != nil {
		c := n.containers[move.Key]
		c.Placement = move.To
		n.changed(c, causeRebalance)
	}
}

func (n *Node) rebalanceReport() *report.Balance {
	if n.rebalance.settings == nil {
		return nil
	}
	balance := rebalance.Configured(*n.rebalance.settings)
	balance.Levels = n.rebalance.last
	return &balance
}
