// Command demo shows cputune at work on a throwaway node, in about a minute.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cputune/cputune/test/load"
	"github.com/cputune/cputune/test/node"
)

const (
	limit  = 500 // millicores
	window = 11 * time.Second

	strategy = `version: 1
rules:
  - name: burst
    match: {namespaces: [burst]}
    burst: 100%
  - name: elastic
    match: {namespaces: [elastic]}
    elastic: {ceiling: 300%, credit: 10s}
`
	addedRule = `  - name: more
    match: {namespaces: [stock]}
    quota: 200%
    burst: 20ms
`
)

func main() {
	host, err := node.Enter(node.Default())
	if errors.Is(err, node.ErrNotRoot) {
		err = errors.New(`it starts containers, which needs root. Run: sudo env "PATH=$PATH" make demo`)
	}
	if err == nil {
		err = host.Do(show)
		host.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "The demo cannot run:", err)
		os.Exit(1)
	}
}

func show(n *node.Node) {
	fmt.Printf("A throwaway node is up: containerd, runc, and cputune with this strategy.\n\n%s", indent(strategy))
	n.StartPlugin(strategy)
	stock := compareServices(n)
	holdHog(n)
	editStrategy(n, stock)
	fmt.Println("\nDone. The node goes with this program.")
}

func start(n *node.Node, namespace, name string, limit int64, command string) *node.Container {
	app := node.ContainerSpec{Request: 250, Limit: limit, Args: strings.Fields(command + " then sleep")}
	return n.RunPod(node.PodSpec{Namespace: namespace, Name: name, Containers: []node.ContainerSpec{app}}).App()
}

// compareServices returns the container that no rule matches.
func compareServices(n *node.Node) (stock *node.Container) {
	fmt.Printf(`
1. A spiky service: 10 requests a second, 30 ms of CPU each, so 60%% of its %dm limit.
   Each case gets the same requests for %v.

   %-14s %8s %8s %11s
`, limit, window, "", "p50", "p99", "throttled")
	for _, c := range []struct {
		name, namespace string
		limit           int64
	}{
		{"stock", "stock", limit}, {"kernel burst", "burst", limit}, {"elastic", "elastic", limit}, {"no limit", "free", 0},
	} {
		fmt.Printf("   %-14s", c.name)
		container := start(n, c.namespace, "service", c.limit, fmt.Sprint("serve 10 30 ", window.Milliseconds(), " 1"))
		time.Sleep(window)
		latencies := node.Result[[]float64](container, 0)
		p99 := load.Percentile(latencies, 99)
		fmt.Printf(" %5.0f ms %5.0f ms %10.0f%%  %s\n", load.Percentile(latencies, 50), p99, container.Pod.Throttled(), bar(p99/10))
		if c.limit == 0 && load.Percentile(latencies, 50) > 40 {
			fmt.Println("\n   Even without a limit, requests waited for a CPU. Try again when this machine is less busy.")
		}
		if stock == nil {
			stock = container
		}
	}
	return stock
}

func holdHog(n *node.Node) {
	fmt.Printf("\n2. Elastic still limits. A hog with the same rule spends its credit, and is then held to %dm.\n\n", limit)
	hog := start(n, "elastic", "hog", limit, "spin 2 1h")
	cgroup := hog.Cgroup()
	// On a busy machine the hog gets less, and its credit lasts longer.
	for second, held := 1, 0; held < 3; second++ {
		if second > 30 {
			fmt.Println("   This machine is too busy for the hog to spend its credit.")
			return
		}
		before, began := cgroup.Stat().Usage, time.Now()
		time.Sleep(time.Second)
		cpus := (cgroup.Stat().Usage - before).Seconds() / time.Since(began).Seconds()
		state := hog.Pod.Report().Containers[0].Elastic
		if state == nil {
			n.Must(errors.New("the hog has no elastic quota: the demo needs two CPUs"))
			return
		}
		if state.AtBase != "" {
			held++
		}
		fmt.Printf("   after %2d s: credit %4.1f s, uses %4.0fm  %s\n", second, max(state.CreditLeft, 0), 1000*cpus, bar(20*cpus))
	}
}

func editStrategy(n *node.Node, c *node.Container) {
	fmt.Printf("\n3. The strategy file gets another rule, and a running container follows.\n\n%s\n", indent(addedRule))
	holds := func(when string) {
		held := c.Cgroup().Bandwidth()
		fmt.Printf("   %-7s the kernel holds quota %6d µs, burst %5d µs for container %.12s\n", when, held.Quota, held.Burst, c.ID())
	}
	holds("before,")
	n.SetStrategy(strategy + addedRule)
	holds("after,")
	fmt.Printf("\n   $ cputune status\n%s", indent(n.Cputune("status")))
}

func bar(length float64) string { return strings.Repeat("█", min(int(length+0.5), 40)) }

func indent(text string) string {
	return "   " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n   ") + "\n"
}
