package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/cputune/cputune/test/node"
)

const (
	teams = 40
	apps  = 400
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func tier(random *rand.Rand) string { return pick(random, "web", "api", "worker", "cache", "jobs") }

// randomPod is a limited pod of one to three containers, and no more than room.
func randomPod(random *rand.Rand, room int) node.PodSpec {
	app := fmt.Sprint("app-", random.IntN(apps))
	spec := node.PodSpec{
		Namespace: fmt.Sprint("team-", random.IntN(teams)),
		Name:      fmt.Sprintf("%s-%010x", app, random.Int64N(1<<40)),
		Labels:    map[string]string{"app": app, "tier": tier(random), "pod-template-hash": fmt.Sprintf("%08x", random.Uint32())},
		Annotations: map[string]string{
			"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()),
		},
	}
	for i := range min(1+random.IntN(3), room) {
		spec.Containers = append(spec.Containers, node.ContainerSpec{
			Name: fmt.Sprint("c", i), Request: 2, Limit: pick[int64](random, 100, 200, 250, 400, 500), Args: []string{"sleep"},
		})
	}
	return spec
}

// randomRules is a strategy of count rules. The first gives everybody burst,
// and the last this quota, so that a change of it reaches every container.
func randomRules(seed uint64, count, quotaPercent int) string {
	random := rand.New(rand.NewPCG(seed, 1))
	rules := []string{"burst: 100%"}
	for range count - 2 {
		team, app := random.IntN(teams), random.IntN(apps)
		match := pick(random,
			fmt.Sprintf("namespaces: [team-%d]", team),
			fmt.Sprintf("namespaces: [team-%d], labels: 'app=app-%d'", team, app),
			fmt.Sprintf("namespaces: ['team-%d*'], labels: 'tier in (%s, %s)'", team/10, tier(random), tier(random)),
			fmt.Sprintf("namespaces: ['team-*'], pods: ['app-%d-*'], containers: [c0]", app),
		)
		rules = append(rules, fmt.Sprintf("match: {%s}, %s", match, pick(random, "burst: 50%", "burst: 5ms", elasticRule, "threadHints: true")))
	}
	return node.Rules(append(rules, fmt.Sprintf("quota: %d%%", quotaPercent))...)
}

// everyFeature turns on all that has a timer, and most that has none.
func everyFeature() string {
	return node.Rules(
		"burst: 100%, threadHints: true, overrides: {maxQuota: 300%}, "+elasticRule,
		"match: {labels: tier=api}, cpuset: {within: l3}",
		"match: {labels: tier=worker}, cpuset: {pool: half}, period: 50ms",
		"match: {labels: tier=jobs}, batch: true, elastic: ignore",
		"match: {pods: [db]}, cpuset: {exclusive: true}, elastic: ignore",
	) + `node: {normalization: 1.2, busyAbove: 80%, reserved: auto, rebalance: {low: 10%, high: 10%, deviation: true}}
pools: {half: {size: 50%}}
batch:
  suppress: {above: 65%}
  evict: {satisfactionBelow: 60%, satisfactionTarget: 80%, allowanceUsedAbove: 90%, window: 60s}
`
}
