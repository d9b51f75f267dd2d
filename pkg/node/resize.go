package node

import (
	"time"

	"github.com/cputune/cputune/pkg/cgroup"
)

const (
	// kubeletWait is how long after a container's update the kubelet's write to
	// the pod may come. There is none if the cgroup happens to hold its value.
	kubeletWait = 2 * time.Second
	// kubeletSettle covers the rest of that write: under systemd it is made twice.
	kubeletSettle = 100 * time.Millisecond
	// kubeletLead is how long before the update it may have come.
	kubeletLead = 5 * time.Second
)

// resize follows a raised pod's original through an in-place resize.
//
// The kubelet compares its new pod quota with what the cgroup holds, which is
// ours. It writes a higher one before it updates the containers, and a lower one
// after. The kernel refuses that if the pod's burst is above it, or on v1 a
// container's quota, so the pod is held low until the write is through.
type resize struct {
	active bool
	// before is the original as the last resize left it, and ours our value when this one began.
	before, ours cgroup.Bandwidth
	holdUntil    time.Time
	// foreign is the last quota that someone else wrote.
	foreign   cgroup.Bandwidth
	foreignAt time.Time
}

func (n *Node) observe(p *pod) { n.observeFields(p, cgroup.Quota) }

// observeFields reads the pod's quota, among the given fields. It returns zero if that fails.
func (n *Node) observeFields(p *pod, fields cgroup.Fields) cgroup.Values {
	kernel, err := n.Cgroups.Read(p.Cgroup, fields)
	if err != nil {
		return cgroup.Values{}
	}
	p.notice(kernel)
	return kernel
}

// notice takes a reading of the pod's quota. While that is not ours, it is the original.
func (p *pod) notice(kernel cgroup.Values) {
	r, owned := &p.resize, p.Owned.Has(cgroup.Quota)
	// On v1 a new period alone is half a write.
	if kernel.Quota != p.Held.Quota && (owned || p.Held.Limited()) {
		r.foreign, r.foreignAt = kernel.Bandwidth, time.Now()
		if p.holding() && p.replayed() {
			r.holdUntil = r.foreignAt.Add(kubeletWait)
		} else if p.holding() {
			r.holdUntil = r.foreignAt.Add(kubeletSettle)
		}
	}
	if !owned && !r.active {
		if p.Original, r.before = kernel.Bandwidth, kernel.Bandwidth; !p.Estimate.Limited() || !kernel.Limited() {
			p.Estimate = kernel.Bandwidth
		}
	}
	p.Held = kernel.Bandwidth
}

// resized notes that a container's limit has changed.
func (p *pod) resized(from, to cgroup.Bandwidth) {
	r := &p.resize
	if !from.Limited() || !to.Limited() || !p.Estimate.Limited() {
		return
	}
	if !r.active {
		r.ours = p.want.Bandwidth
		if p.Owned.Has(cgroup.Quota) && p.Cgroup.Holds(r.foreign, r.before) {
			r.foreignAt = time.Time{} // the old original again is not the kubelet's raise
		}
	}
	period := p.Estimate.Period
	p.Estimate.Quota = max(p.Estimate.Quota-from.Up(period).Quota, 0) + to.Up(period).Quota
	p.Original, r.active, r.holdUntil = p.Estimate, true, time.Time{}
}

// replayed reports whether the last write may be systemd's: it puts the old quota
// back when the kubelet changes the pod's weight, which is a step of its own.
func (p *pod) replayed() bool {
	return p.resize.active && p.Cgroup.Systemd() && p.Cgroup.Holds(p.resize.foreign, p.resize.before)
}

func (r *resize) recentWrite() bool { return time.Since(r.foreignAt) < kubeletLead }

// awaitKubelet starts the hold, unless the kubelet's write came first.
func (p *pod) awaitKubelet() {
	switch r := &p.resize; {
	case !r.active:
	case !p.Owned.Has(cgroup.Quota), r.recentWrite() && p.Cgroup.Holds(r.foreign, p.Estimate):
		p.endResize()
	default:
		r.holdUntil = time.Now().Add(kubeletWait)
	}
}

func (p *pod) holding() bool {
	return !p.resize.holdUntil.IsZero() && !p.some((*container).pending)
}

// kubeletSet takes the quota of an UpdatePodSandbox event. The kubelet fills in
// what it did not change from the cgroup, so the event may echo our own value,
// and counts only if that was written by someone else.
func (p *pod) kubeletSet(quota cgroup.Bandwidth) {
	r := &p.resize
	switch {
	case !r.recentWrite() || !p.Cgroup.Holds(r.foreign, quota) || p.replayed():
	case p.holding():
		p.endResize()
	default: // its containers' updates may follow, and will move the estimate
		p.Original = r.foreign
	}
}

func (p *pod) endResize() {
	r := &p.resize
	// If our value is its new one, the kubelet has nothing to write.
	if r.active && r.recentWrite() && (!p.replayed() || !p.Cgroup.Holds(r.ours, p.Estimate)) {
		p.Original = r.foreign
	}
	if r.active {
		*r = resize{before: p.Original}
	}
}
