package node

import (
	"time"

	"github.com/cputune/cputune/pkg/elastic"
)

// wake makes tick run by the given time; zero is never. The node has this one
// timer, and it is armed only while something is due.
func (n *Node) wake(at time.Time) {
	if at.IsZero() || n.closed || !n.wakeAt.IsZero() && !at.Before(n.wakeAt) {
		return
	}
	n.wakeAt = at
	if n.timer == nil {
		n.timer = time.AfterFunc(time.Until(at), n.tick)
	} else {
		n.timer.Reset(time.Until(at))
	}
}

// due reports whether a time has come, and if not, asks to be woken for it.
func (n *Node) due(at, now time.Time) bool {
	if at.IsZero() || now.Before(at) {
		n.wake(at)
		return false
	}
	return true
}

// shared moves a deadline forward onto a grid that all deadlines share, by less
// than half of the wait, so that one wake-up serves many. The grid's steps are
// the node sample's interval, doubled or halved.
func (n *Node) shared(from, deadline time.Time) time.Time {
	step, half := elastic.SampleEvery, deadline.Sub(from)/2
	if deadline.IsZero() || half < time.Millisecond {
		return deadline
	}
	for step > half {
		step /= 2
	}
	for step*2 <= half {
		step *= 2
	}
	return n.epoch.Add(deadline.Sub(n.epoch).Truncate(step))
}

// next returns the first multiple of interval after now, on the same grid.
func (n *Node) next(now time.Time, interval time.Duration) time.Time {
	return n.epoch.Add(now.Sub(n.epoch).Truncate(interval) + interval)
}

// tick does what is due. Each part asks again for its next wake-up.
func (n *Node) tick() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.wakeAt = (time.Time{}); n.closed {
		return
	}
	now := time.Now()
	if n.due(n.podsDue, now) {
		n.podsDue = time.Time{}
		for _, p := range n.pods {
			n.tickPod(p, now)
		}
		n.tickElastic(now)
	}
	n.tickBatch(now)
	n.tickRebalance(now)
}

// wakePods is wake for a tick that goes over all pods. Batch samples, which are
// more frequent, do not.
func (n *Node) wakePods(at time.Time) {
	if !at.IsZero() && (n.podsDue.IsZero() || at.Before(n.podsDue)) {
		n.podsDue = at
		n.wake(at)
	}
}

func (n *Node) podDue(at, now time.Time) bool {
	if at.After(now) {
		n.wakePods(at)
	}
	return !at.IsZero() && !at.After(now)
}

func (n *Node) schedulePod(p *pod) {
	n.wakePods(p.retryAt)
	n.wakePods(p.resize.holdUntil)
	n.wakePods(p.repairs.pausedUntil)
	for c := range p.live {
		n.wakePods(c.pendingUntil)
		n.scheduleElastic(c)
	}
}

func (n *Node) tickPod(p *pod, now time.Time) {
	for _, c := range p.containers {
		if n.podDue(c.pendingUntil, now) {
			n.expire(c)
			n.changed(c, causeRetry)
		}
	}
	if n.podDue(p.resize.holdUntil, now) {
		n.observe(p)
		p.endResize()
		n.reconcile(p, causeUpdate)
	}
	if n.podDue(p.repairs.pausedUntil, now) {
		p.forgive()
		n.reconcile(p, causeRepair)
	}
	if n.podDue(p.retryAt, now) {
		n.reconcile(p, causeRetry)
	}
}
