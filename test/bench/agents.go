package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cputune/cputune/test/node"
)

// agentIndex is cputune's place among the NRI plugins, and is given to the peers too.
const agentIndex = "50"

// metricsAddress is the daemon's default, in the node's own network namespace.
const metricsAddress = "127.0.0.1:9877"

// startCputune runs the daemon as a user would, with its metrics on.
func (b *bench) startCputune(strategy string, flags ...string) {
	b.StartPlugin(strategy, append(flags, "--metrics-address", metricsAddress)...)
}

// spawn starts an agent, and waits for a text in its log.
func (b *bench) spawn(ready string, command ...string) *node.Process {
	log, err := os.CreateTemp(b.Dir, "agent")
	b.Must(err)
	b.Must(log.Close())
	p, err := node.Spawn(log.Name(), command...)
	b.Must(err)
	b.Eventually(func() error {
		text, err := os.ReadFile(log.Name())
		if err != nil || strings.Contains(string(text), ready) {
			return err
		}
		err = fmt.Errorf("%v is not ready:\n%s", command, text[max(0, len(text)-4000):])
		if p.Exited() {
			b.Must(err)
		}
		return err
	})
	return p
}

// nriStarted is what NRI's library logs for any plugin.
const nriStarted = "Started plugin"

func (b *bench) startEmpty(socket, index string) *node.Process {
	return b.spawn(nriStarted, b.tools+"/empty", socket, index)
}

// startBalloons gives all pods one balloon, the least work that it can be asked for.
func (b *bench) startBalloons() *node.Process {
	config := filepath.Join(b.Dir, "balloons.yaml")
	b.Must(os.WriteFile(config, []byte(`apiVersion: config.nri/v1alpha1
kind: BalloonsPolicy
metadata: {name: default}
spec:
  reservedResources: {cpu: 1000m}
  agent: {nodeResourceTopology: false}
  balloonTypes: [{name: all, namespaces: ["*"], minBalloons: 1, minCPUs: 1}]
`), 0o644))
	return b.spawn(nriStarted, b.balloons, "-config-file", config, "-nri-plugin-index", agentIndex,
		"-nri-socket", node.NRISocket, "-state-dir", filepath.Join(b.Dir, "balloons"), "-pid-file", filepath.Join(b.Dir, "balloons.pid"))
}

// What koordlet is asked for. With its default cpuBurstPercent of 1000 a
// mainline kernel refuses the burst. Its default suppression, by cpuset, never
// goes below two CPUs.
const (
	koordletBurst    = "cpuBurstStrategy: {policy: auto, cpuBurstPercent: 100, cfsQuotaBurstPercent: 300}"
	koordletSuppress = "resourceUsedThresholdWithBE: {enable: true, cpuSuppressThresholdPercent: 65, cpuSuppressPolicy: cfsQuota}"
)

// startKoordlet runs koordlet with this NodeSLO, and with all its files and addresses inside the node.
func (b *bench) startKoordlet(slo string) *node.Process {
	b.Kubectl(strings.Join([]string{
		customResource("slo.koordinator.sh", "NodeSLO", "nodeslos"),
		customResource("slo.koordinator.sh", "NodeMetric", "nodemetrics"),
		customResource("topology.node.k8s.io", "NodeResourceTopology", "noderesourcetopologies"),
	}, "\n---\n"), "apply", "--validate=false", "-f", "-")
	b.Kubectl("", "wait", "--for=condition=Established", "crd/nodeslos.slo.koordinator.sh")
	b.Kubectl(fmt.Sprintf("---\n{apiVersion: slo.koordinator.sh/v1alpha1, kind: NodeSLO, metadata: {name: %s}, spec: {%s}}", node.Name, slo),
		"apply", "--validate=false", "-f", "-")
	// It does not finish starting on a node without pods.
	if len(b.Pods()) == 0 {
		b.RunPod(node.Limited(0))
	}
	dir, err := os.MkdirTemp(b.Dir, "koordlet")
	b.Must(errors.Join(err, os.WriteFile(filepath.Join(dir, "koordlet.json"), nil, 0o644)))
	return b.spawn(nriStarted, "env", "NODE_NAME="+node.Name, "agent_mode=hostMode", "KUBECONFIG="+node.Kubeconfig, b.koordlet,
		"-addr=127.0.0.1:9316", "-feature-gates=RdtResctrl=false", "-runtime-hooks-nri-plugin-index="+agentIndex,
		"-runtime-hooks-config-path="+dir, "-runtime-hooks-addr="+dir+"/hooks.sock", "-runtime-hooks-host-endpoint="+dir+"/hooks.sock",
		"-tsdb-path="+dir+"/tsdb", "-prediction-checkpoint-filepath="+dir+"/prediction", "-audit-log-dir="+dir+"/audit")
}

// customResource defines a kind that takes any content.
func customResource(group, kind, plural string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[3]s.%[1]s
  annotations: {api-approved.kubernetes.io: "unapproved, for a benchmark"}
spec:
  group: %[1]s
  scope: Cluster
  names: {kind: %[2]s, plural: %[3]s}
  versions:
    - {name: v1alpha1, served: true, storage: true, subresources: {status: {}},
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, group, kind, plural)
}
