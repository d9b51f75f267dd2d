package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cputune/cputune/test/node"
)

// history is a pod under a strategy that gives each container a percentage.
type history struct {
	*node.Node
	pod     *node.Pod
	names   []string
	percent map[string]int64 // 0 for no rule
	edits   int
}

func (h *history) strategy() string {
	var rules []string
	for _, name := range h.names {
		if percent := h.percent[name]; percent > 0 {
			rules = append(rules, fmt.Sprintf("match: {containers: [%s]}, quota: %d%%, burst: 100%%", name, percent))
		}
	}
	h.edits++
	return node.Rules(rules...) + fmt.Sprintln("# edit", h.edits)
}

// expect waits for the values that follow from the limits and the strategy alone.
func (h *history) expect() {
	podQuota, podBurst := 100*h.pod.TotalLimit(), int64(0)
	for _, name := range h.names {
		c := h.pod.Container(name)
		quota, burst := 100*c.Limit, h.percent[name]*c.Limit
		if burst > 0 {
			podQuota, podBurst, quota = podQuota+max(0, burst-quota), podBurst+burst, burst
		}
		c.Expect(quota, burst)
	}
	h.pod.Expect(podQuota, podBurst)
}

func TestValuesDoNotDependOnHistory(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			limit := func() int64 { return 200 + 100*random.Int64N(9) }
			h := &history{Node: useOnce(t), names: []string{"app", "app1", "sidecar"}, percent: map[string]int64{"app": 200}}
			h.StartPlugin(h.strategy())
			spec := node.Limited(limit(), limit())
			spec.Init = []node.ContainerSpec{{Limit: 2 * limit()}, {Name: "sidecar", Limit: limit(), Sidecar: true}}
			spec.Overhead = 50 * random.Int64N(2)
			h.pod = h.RunPod(spec)
			for range 20 {
				c := h.pod.Container(h.names[random.IntN(len(h.names))])
				switch random.IntN(7) {
				case 0, 1:
					h.percent[c.Name] = []int64{0, 50, 100, 200, 300}[random.IntN(5)]
					t.Log("strategy", h.percent)
					h.SetStrategy(h.strategy())
				case 2, 3, 4:
					to := limit()
					t.Log("resize", c.Name, "from", c.Limit, "to", to)
					c.Resize(0, to)
				case 5:
					t.Log("restart", c.Name)
					c.Restart()
				case 6:
					t.Log("kill the plugin")
					h.KillPlugin()
					h.ResumePlugin()
				}
				h.expect()
			}
			h.SetStrategy(node.Rules())
			clear(h.percent)
			h.expect()
		})
	}
}
