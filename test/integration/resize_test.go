package integration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/cputune/cputune/test/node"
)

func TestResize(t *testing.T) {
	for _, c := range []struct {
		name, rule string
		factor     int64
	}{{"burst", "burst: 100%", 1}, {"raised", "quota: 200%, burst: 100%", 2}} {
		t.Run(c.name, func(t *testing.T) {
			n := use(t)
			n.StartPlugin(node.Rules(c.rule))
			p := n.RunPod(node.Limited(500, 100))
			// The request alone, up to below and to above the raised pod's quota, then down below both bursts.
			for _, limit := range []int64{500, 600, 2000, 200} {
				p.App().Resize(limit/10, limit)
				own, other := c.factor*limit*100, c.factor*10000
				p.App().Expect(own, own)
				p.Container("app1").Expect(other, other)
				p.Expect(own+other, own+other)
			}
			n.SetStrategy(node.Rules())
			p.App().Expect(20000, 0)
			p.Expect(30000, 0)
		})
	}
}

// The kubelet takes any quota for more than none, so it writes a lifted pod's
// before it tells the runtime of the resize.
func TestResizeInALiftedPod(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("quota: 300%, burst: 100%", "match: {containers: [app]}, quota: unlimited"))
	p := n.RunPod(node.Limited(200, 300))
	for _, limit := range []int64{400, 100} {
		p.App().Resize(0, limit)
		p.App().Expect(noQuota, 0)
		p.Container("app1").Expect(90000, 90000)
		n.Eventually(func() error {
			// More than the node has is as good as none.
			if held := p.Cgroup().Bandwidth(); held.Quota != noQuota && held.Quota < held.Period*int64(runtime.NumCPU()) {
				return fmt.Errorf("the pod holds %+v", held)
			}
			return nil
		})
	}
	n.SetStrategy(node.Rules())
	p.App().Expect(10000, 0)
	p.Expect(40000, 0)
}

func TestResizeWhileThePluginIsDown(t *testing.T) {
	n := use(t)
	n.StartPlugin(node.Rules("quota: 200%, burst: 100%"))
	p := n.RunPod(node.Limited(300, 100))
	p.Expect(80000, 80000)

	n.KillPlugin()
	p.App().Resize(0, 900)
	n.ResumePlugin()
	p.App().Expect(180000, 180000)
	p.Expect(200000, 200000)

	// The kernel refuses a quota below the burst, so this one waits for the plugin.
	n.KillPlugin()
	refused := n.RuntimeErrors("UpdateContainerResources")
	resized := p.App().StartResize(0, 200)
	n.Eventually(func() error {
		if n.RuntimeErrors("UpdateContainerResources") == refused {
			return errors.New("the runtime has not refused the resize")
		}
		return nil
	})
	n.ResumePlugin()
	n.Must(<-resized)
	p.App().Expect(40000, 40000)
	p.Expect(60000, 60000)

	n.SetStrategy(node.Rules())
	p.App().Expect(20000, 0)
	p.Expect(30000, 0)
}

func TestNothingCompounds(t *testing.T) {
	n := use(t)
	strategy := node.Rules("quota: 200%, burst: 100%")
	n.StartPlugin(strategy)
	p := n.RunPod(node.Limited(500))
	// Each limit is twice or half the last, so a new original looks like our own output.
	resize := func(by func(int64) int64) func() {
		return func() { p.App().Resize(0, by(p.App().Limit)) }
	}
	events := []struct {
		name string
		do   func()
	}{
		{"reload", func() { strategy += "# edited\n"; n.SetStrategy(strategy) }},
		{"rule off and on", func() { n.SetStrategy(node.Rules()); n.SetStrategy(strategy) }},
		{"plugin restart", n.RestartPlugin},
		{"plugin kill", func() { n.KillPlugin(); n.ResumePlugin() }},
		{"runtime restart", func() { n.RestartRuntime(); n.WaitConnected() }},
		{"container restart", p.App().Restart},
		{"resize up", resize(func(limit int64) int64 { return limit * 2 })},
		{"resize down", resize(func(limit int64) int64 { return limit / 2 })},
	}
	rounds := 4
	if testing.Short() {
		rounds = 1
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range rounds {
		for _, i := range random.Perm(len(events)) {
			t.Log(events[i].name)
			events[i].do()
			expectAlone(t, p, 200*p.App().Limit, 200*p.App().Limit)
		}
	}
	n.SetStrategy(node.Rules())
	expectAlone(t, p, 50000, 0)
}
