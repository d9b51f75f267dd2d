package install

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cputune/cputune/test/node"
)

const imageEnv = "CPUTUNE_TEST_IMAGE"

// prepareChart gets Helm and builds the image, before the node cuts off the network.
func prepareChart() error {
	if o, err := node.FromEnv(); err != nil || !o.Controllers || os.Getenv(imageEnv) != "" {
		return err
	}
	helm, err := node.Conda("helm", "kubernetes-helm=4.2.0")
	if err != nil {
		return err
	}
	top, err := node.Repository()
	if err != nil {
		return err
	}
	dist := filepath.Join(top, "bin", "test", "dist")
	if out, err := exec.Command("make", "-C", top, "image", "ARCHES="+runtime.GOARCH, "DIST="+dist).CombinedOutput(); err != nil {
		return fmt.Errorf("make image: %w\n%s", err, out)
	}
	return errors.Join(os.Setenv("PATH", helm+":"+os.Getenv("PATH")), os.Setenv(imageEnv, dist+"/cputune-image.tar"))
}

// cluster is a node with cputune's image, and commands that run in the checkout.
type cluster struct{ *machine }

func useCluster(t *testing.T) cluster {
	t.Helper()
	c := cluster{use(t)}
	if !c.Controllers {
		t.Skip("needs CPUTUNE_NODE=controllers: see `make e2e`")
	}
	top, err := node.Repository()
	c.Must(err)
	t.Chdir(top)
	t.Setenv("KUBECONFIG", node.Kubeconfig)
	t.Setenv("HOME", c.Dir)
	t.Setenv("HELM_NAMESPACE", "kube-system")
	c.ImportImage(os.Getenv(imageEnv))
	t.Cleanup(func() {
		if t.Failed() {
			node.ShowLog(c.kubectl("describe", "pods") + c.kubectl("logs", "-l", "app.kubernetes.io/name=cputune", "--all-containers", "--prefix", "--ignore-errors"))
		}
	})
	return c
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.Kubectl("", append([]string{"--namespace=kube-system"}, args...)...)
}

// pod waits for the daemon's rollout, and returns its one pod.
func (c cluster) pod() string {
	c.t.Helper()
	c.kubectl("rollout", "status", "daemonset/cputune", "--timeout=2m")
	return strings.TrimSpace(c.kubectl("get", "pods", "-l", "app.kubernetes.io/component=daemon", "-o", "name"))
}

// syncVolumes has the kubelet look at a pod now, not at its next minute.
func (c cluster) syncVolumes(pod string, done func() error) {
	c.t.Helper()
	round := 0
	c.Within(2*node.Patience, func() error {
		round++
		c.kubectl("annotate", "--overwrite", pod, fmt.Sprint("round=", round))
		return done()
	})
}

// expectCleared waits until the chart's pods are gone, and with them cputune's files.
func (c cluster) expectCleared() {
	c.t.Helper()
	c.kubectl("wait", "--for=delete", "pods", "-l", "app.kubernetes.io/name=cputune", "--timeout=2m")
	left := slices.DeleteFunc(c.traces(), func(path string) bool { return !strings.Contains(path, "/cputune/") })
	if len(left) > 0 {
		c.t.Errorf("the node still has %v", left)
	}
}

func holds(p *node.Pod, quota, burst int64) error {
	return errors.Join(p.Cgroup().Holds(quota, burst), p.App().Cgroup().Holds(quota, burst))
}

func TestHelmChart(t *testing.T) {
	c := useCluster(t)
	p := c.RunPod(node.Limited(500))
	// The node has neither a pod network nor a proxy for the API server's service address.
	values, strategy := c.Dir+"/values.yaml", c.Dir+"/strategy.yaml"
	c.write(values, fmt.Sprintf(`{hostNetwork: true, env: [{name: KUBERNETES_SERVICE_HOST, value: %q}, {name: KUBERNETES_SERVICE_PORT, value: "6443"}]}`, node.Address))
	upgrade := func(args ...string) {
		c.run(append([]string{"helm", "upgrade", "--install", "cputune", "conf/chart", "--values", values}, args...)...)
	}

	t.Log("install: ready means applied")
	upgrade()
	pod := c.pod()
	c.Must(holds(p, 50_000, 50_000))
	c.expectTuning(50_000).Remove()
	c.expectText(c.kubectl("exec", pod, "--", "cputune", "status", "--sample=0"), p.Name)
	if got := c.kubectl("get", pod, "-o", "jsonpath={.spec.volumes[*].name}"); strings.Contains(got, "kube-api-access") {
		t.Errorf("the pod has credentials that nobody asked for: %s", got)
	}

	t.Log("the ConfigMap changes under the running pod")
	c.write(strategy, node.Rules("quota: 200%, burst: 10%"))
	upgrade("--set-file", "strategy="+strategy)
	c.syncVolumes(pod, func() error { return holds(p, 100_000, 10_000) })
	upgrade("--set-file", "strategy="+strategy, "--set", "disabled=true")
	c.syncVolumes(pod, func() error { return holds(p, 50_000, 0) })
	upgrade("--set-file", "strategy="+strategy)
	c.syncVolumes(pod, func() error { return holds(p, 100_000, 10_000) })
	if now := c.pod(); now != pod {
		t.Errorf("%s was replaced by %s", pod, now)
	}

	t.Log("a rolling update writes nothing")
	writes := p.Watch()
	upgrade("--set-file", "strategy="+strategy, "--set", "rbac.nodeLabels=true")
	old := pod
	if pod = c.pod(); pod == old {
		t.Fatalf("%s was not replaced", old)
	}
	if got := writes.Take(); len(got) > 0 {
		t.Errorf("it wrote %v", got)
	}

	t.Log("the role lets it read its node's labels, and no more")
	c.write(strategy, "nodes: {labels: kubernetes.io/os=linux}\n"+node.Rules("quota: 300%"))
	upgrade("--set-file", "strategy="+strategy, "--set", "rbac.nodeLabels=true")
	c.syncVolumes(pod, func() error { return holds(p, 150_000, 0) })
	if rights := c.kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:kube-system:cputune"); strings.Contains(rights, "pods") {
		t.Errorf("it may:\n%s", rights)
	}

	t.Log("removing the release restores first")
	c.run("helm", "uninstall", "cputune", "--timeout=2m")
	c.Must(holds(p, 50_000, 0))
	c.expectCleared()

	t.Log("it is not removed while a node is down, though the others are restored")
	upgrade()
	c.pod()
	c.Must(holds(p, 50_000, 50_000))
	c.Kubectl(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "down", "labels": {"kubernetes.io/os": "linux"}}}`, "create", "-f", "-")
	c.kubectl("wait", "daemonset/cputune", "--for=jsonpath={.status.desiredNumberScheduled}=2", "--timeout=1m")
	if out, err := exec.Command("helm", "uninstall", "cputune", "--timeout=8s").CombinedOutput(); err == nil {
		t.Fatalf("helm did not wait for that node: %s", out)
	}
	c.Eventually(func() error { return holds(p, 50_000, 0) })
	c.kubectl("delete", "node", "down")
	c.run("helm", "uninstall", "cputune", "--no-hooks")
	c.kubectl("delete", "daemonset,job", "cputune-restore")
	c.expectCleared()
}

func TestPlainManifests(t *testing.T) {
	c := useCluster(t)
	c.run("packaging/manifests.sh", c.Dir)
	for _, name := range []string{"/cputune.yaml", "/restore.yaml"} {
		if c.read(c.Dir+name) != c.read("conf/kubernetes"+name) {
			t.Fatalf("conf/kubernetes%s is not what the chart makes: run `make manifests`", name)
		}
		// The node has no pod network.
		c.write(c.Dir+name, strings.ReplaceAll(c.read(c.Dir+name), "hostNetwork: false", "hostNetwork: true"))
	}
	p := c.RunPod(node.Limited(500))
	c.kubectl("apply", "-f", c.Dir+"/cputune.yaml")
	c.pod()
	c.Must(holds(p, 50_000, 50_000))

	c.kubectl("apply", "-f", c.Dir+"/restore.yaml")
	c.kubectl("rollout", "status", "daemonset/cputune-restore", "--timeout=2m")
	c.Must(holds(p, 50_000, 0))
	c.kubectl("delete", "-f", c.Dir+"/cputune.yaml", "-f", c.Dir+"/restore.yaml")
	c.expectCleared()
}
