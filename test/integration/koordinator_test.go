package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cputune/cputune/test/node"
)

func TestImportFromKoordinator(t *testing.T) {
	n := useOnce(t)
	imported := func(policy string, burstPercent int) string {
		path := filepath.Join(t.TempDir(), "entry.yaml")
		// A threshold of 100 keeps a loaded test machine from withdrawing the ceiling.
		n.Must(os.WriteFile(path, fmt.Appendf(nil, `cpu-burst-config: |
  {"clusterStrategy": {"policy": %q, "cpuBurstPercent": %d, "sharePoolThresholdPercent": 100},}
`, policy, burstPercent), 0o600))
		return n.Cputune("import", path)
	}
	n.StartPlugin(imported("auto", 1000))
	p := n.RunPod(node.Limited(200))
	expectFirst(t, p.App(), us(60000, 20000), us(60000, 20000))

	watch := p.Watch()
	n.SetStrategy(imported("cpuBurstOnly", 1000))
	expectAlone(t, p, 20000, 20000)

	// Throttling is what makes Koordinator write; a reload and a restart are what could make cputune.
	p.App().Spin(1, time.Second)
	n.SetStrategy(imported("cpuBurstOnly", 50))
	n.RestartPlugin()
	expectAlone(t, p, 20000, 10000)
	quotaWrites := map[string]int{}
	for _, write := range watch.Take() {
		if write.Field == "quota" {
			quotaWrites[write.Cgroup]++
		}
	}
	for _, level := range []node.Cgroup{p.Cgroup(), p.App().Cgroup()} {
		if quotaWrites[level.Path] != 1 {
			t.Errorf("want one write of the quota of %s, got %v", level.Path, quotaWrites)
		}
	}

	greedy := node.Limited(200)
	greedy.Annotations = map[string]string{"koordinator.sh/cpuBurst": `{"policy":"auto","cpuBurstPercent":25,"cfsQuotaBurstPercent":900}`}
	p = n.RunPod(greedy)
	expectFirst(t, p.App(), us(60000, 5000), us(60000, 5000))
	expectExplained(t, n, p, "override_bound")
}
