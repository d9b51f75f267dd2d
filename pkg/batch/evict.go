package batch

import (
	"context"
	"errors"
	"fmt"
)

// criticalPriority is that of system-cluster-critical. The kubelet never
// evicts such pods either.
const criticalPriority = 2_000_000_000

// API is the part of the Kubernetes API that eviction needs.
type API interface {
	PodPriority(ctx context.Context, namespace, name, uid string) (int32, error)
	Evict(ctx context.Context, namespace, name, uid string) error
	PodEvent(ctx context.Context, namespace, name, uid, reason, message string) error
}

func (s *Starvation) String() string {
	return fmt.Sprintf("batch work was allowed %dm of the %dm that it requests, under %g%%, for %s",
		s.AllowanceMillis, s.RequestMillis, s.Settings.SatisfactionBelow, s.Settings.Window)
}

// Plan returns the pods that Evict would begin with. With a nil api, all pods
// have the same priority.
func (s *Starvation) Plan(ctx context.Context, api API) ([]Pod, error) {
	priority, spare, err := s.rank(ctx, api)
	return s.victims(priority, spare, nil), err
}

// Evict evicts pods until satisfactionTarget is in reach, and returns them. A
// pod that is refused, as by a disruption budget, gives way to the next; the
// error tells of each.
func (s *Starvation) Evict(ctx context.Context, api API) (evicted []Pod, err error) {
	priority, spare, err := s.rank(ctx, api)
	for ctx.Err() == nil {
		victims := s.victims(priority, spare, evicted)
		if len(victims) == 0 {
			break
		}
		pod := victims[0]
		if refusal := api.Evict(ctx, pod.Namespace, pod.Name, pod.UID); refusal != nil {
			spare[pod], err = true, errors.Join(err, fmt.Errorf("evict %s: %w", pod, refusal))
			continue
		}
		evicted = append(evicted, pod)
		if failure := api.PodEvent(ctx, pod.Namespace, pod.Name, pod.UID, "BatchStarved", "Evicted by cputune: "+s.String()); failure != nil {
			err = errors.Join(err, fmt.Errorf("leave an event on %s: %w", pod, failure))
		}
	}
	return evicted, err
}

// rank asks for the priorities. A pod whose priority is unknown is spared.
func (s *Starvation) rank(ctx context.Context, api API) (priority map[Pod]int32, spare map[Pod]bool, err error) {
	priority, spare = map[Pod]int32{}, map[Pod]bool{}
	for _, pod := range s.pods {
		if api == nil || pod.mixed || pod.request == 0 {
			continue
		}
		value, failure := api.PodPriority(ctx, pod.Namespace, pod.Name, pod.UID)
		if failure != nil && err == nil {
			err = fmt.Errorf("read the priority of %s: %w", pod.Pod, failure)
		}
		priority[pod.Pod], spare[pod.Pod] = value, failure != nil || value >= criticalPriority
	}
	return priority, spare, err
}
