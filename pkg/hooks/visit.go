package hooks

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/containerd/nri/pkg/api"
	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/node"
)

// replyTime lets the stub send a reply before we hang up, which it gives no sign
// of. A lost last reply holds no update, and costs only an error in the runtime's log.
const replyTime = 20 * time.Millisecond

// Answer is given the runtime's pods and containers, and returns updates to them.
type Answer func(node.Runtime, []*api.PodSandbox, []*api.Container) []*api.ContainerUpdate

// visitor is a plugin that stays only for Synchronize, whose reply is the one
// safe place to change a container that the runtime has not asked about.
type visitor struct {
	answer  Answer
	session *session
	runtime node.Runtime
	updates int
}

func (v *visitor) Configure(_ context.Context, _, name, version string) (api.EventMask, error) {
	v.runtime = node.Runtime{Name: name, Version: version}
	return 0, nil
}

func (v *visitor) Synchronize(_ context.Context, pods []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	updates := v.answer(v.runtime, pods, containers)
	v.updates = len(updates)
	v.session.markSynced()
	return updates, nil
}

// RemovePodSandbox is here because a plugin must subscribe to something.
func (*visitor) RemovePodSandbox(context.Context, *api.PodSandbox) error { return nil }

// Visit connects briefly, and again until answer has no update left. The
// runtime does not say whether an update worked, but it admits the next plugin
// only after it has applied the last one's, so the next visit shows.
func Visit(ctx context.Context, socket string, log *zap.Logger, answer Answer) error {
	const visits = 3
	for range visits {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		v := &visitor{answer: answer, session: newSession(conn)}
		defer func() {
			time.Sleep(replyTime)
			v.session.close()
		}()
		if err := v.session.open(ctx, "cputune-visit", v, log); err != nil || v.updates == 0 {
			return err
		}
	}
	return errors.New("the runtime did not take the updates; its log says why")
}
