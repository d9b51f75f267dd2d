package batch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cputune/cputune/pkg/strategy"
)

const (
	// coolDown is the pause after an eviction, before a new window begins.
	coolDown = 20 * time.Second
	// slotSlack is how far one slot's use may fall under allowanceUsedAbove
	// without ending the window. The window's mean must still reach it.
	slotSlack strategy.Percent = 20
)

// watch looks for a whole window of starvation.
type watch struct {
	span      time.Duration
	allowed   float64         // millicore-seconds in the window
	used      map[Pod]float64 // the same
	restUntil time.Time
	leaving   map[Pod]bool // evicted, and in their grace period
	found     *Starvation
}

// Starvation is a window in which batch work used its allowance, and that was
// far below its requests. It is immutable.
type Starvation struct {
	AllowanceMillis, RequestMillis int64
	Settings                       strategy.Evict
	pods                           []claim
}

// claim is a pod's part in a window, in millicores.
type claim struct {
	Pod
	request, usage int64
	mixed          bool
}

// Starvation returns the last window's starvation while it lasts, or nil. Each
// window gives a new value.
func (c *Controller) Starvation() *Starvation { return c.watch.found }

// Evicted starts the cool-down. The pods no longer count while they terminate.
func (c *Controller) Evicted(now time.Time, pods []Pod) {
	leaving := map[Pod]bool{}
	for _, m := range c.members {
		if c.watch.leaving[m.Pod] || slices.Contains(pods, m.Pod) {
			leaving[m.Pod] = true
		}
	}
	c.watch = watch{restUntil: now.Add(coolDown), leaving: leaving}
}

func (w *watch) restart(found *Starvation) {
	*w = watch{restUntil: w.restUntil, leaving: w.leaving, found: found}
}

func (w *watch) observe(c *Controller, now time.Time, span time.Duration) {
	evict, s := c.settings.Evict, c.State()
	if evict == nil || now.Before(w.restUntil) ||
		s.Allowance >= share(s.Request, evict.SatisfactionBelow) ||
		s.Usage < share(s.Allowance, evict.AllowanceUsedAbove-slotSlack) {
		w.restart(nil)
		return
	}
	if w.used == nil {
		w.used = map[Pod]float64{}
	}
	w.span += span
	w.allowed += float64(s.Allowance) * span.Seconds()
	for _, m := range c.members {
		w.used[m.Pod] += float64(m.usage) * span.Seconds()
	}
	if w.span >= evict.Window {
		w.restart(w.assess(c.members, s.Allowance, *evict))
	}
}

func (w *watch) assess(members []*member, allowance int64, evict strategy.Evict) *Starvation {
	var used float64
	for _, part := range w.used {
		used += part
	}
	if used < w.allowed*float64(evict.AllowanceUsedAbove)/100 {
		return nil
	}
	byPod := map[Pod]claim{}
	for _, m := range members {
		if pod := byPod[m.Pod]; !w.leaving[m.Pod] {
			byPod[m.Pod] = claim{m.Pod, pod.request + m.request(), int64(w.used[m.Pod] / w.span.Seconds()), pod.mixed || m.Mixed}
		}
	}
	claims := slices.Collect(maps.Values(byPod))
	s := &Starvation{AllowanceMillis: max(allowance, int64(w.allowed/w.span.Seconds())), Settings: evict}
	for _, pod := range claims {
		if pod.mixed || !pod.competes(claims) {
			pod.request = min(pod.request, pod.usage)
		}
		s.pods, s.RequestMillis = append(s.pods, pod), s.RequestMillis+pod.request
	}
	if s.AllowanceMillis >= share(s.RequestMillis, evict.SatisfactionBelow) {
		return nil
	}
	return s
}

// competes reports whether a pod is held back, rather than idle. The kernel
// shares contended CPU equally or by request, so a pod that wants more gets
// about as much as any other, or its part of that. Half is the margin.
func (c claim) competes(all []claim) bool {
	return c.usage > 0 && !slices.ContainsFunc(all, func(other claim) bool {
		due := other.usage
		if c.request < other.request {
			due = due * c.request / other.request
		}
		return 2*c.usage < due
	})
}

// victims returns just enough pods to reach satisfactionTarget: lowest priority
// first, then the one that uses most for its request. A pod that is to be spared
// counts for no more than it uses, so it cannot push its neighbours out.
func (s *Starvation) victims(priority map[Pod]int32, spare map[Pod]bool, gone []Pod) []Pod {
	excess := -int64(float64(s.AllowanceMillis) * 100 / float64(s.Settings.SatisfactionTarget))
	var candidates []claim
	for _, pod := range s.pods {
		switch {
		case slices.Contains(gone, pod.Pod):
		case pod.mixed || spare[pod.Pod] || pod.request == 0:
			excess += min(pod.request, pod.usage)
		default:
			excess, candidates = excess+pod.request, append(candidates, pod)
		}
	}
	slices.SortFunc(candidates, func(a, b claim) int {
		return cmp.Or(cmp.Compare(priority[a.Pod], priority[b.Pod]),
			cmp.Compare(b.usage*a.request, a.usage*b.request), cmp.Compare(a.UID, b.UID))
	})
	n := 0
	for ; n < len(candidates) && excess > 0; n++ {
		excess -= candidates[n].request
	}
	// Those whose going is not needed after all stay. So a pod with an
	// outsize request takes nobody with it.
	var victims []Pod
	for _, pod := range slices.Backward(candidates[:n]) {
		if excess+pod.request <= 0 {
			excess += pod.request
		} else {
			victims = append(victims, pod.Pod)
		}
	}
	slices.Reverse(victims)
	return victims
}
