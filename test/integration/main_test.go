// Package integration tests the plugin on a real node, by what the kernel
// holds. CPUTUNE_NODE picks the kind of node.
package integration

import (
	"testing"

	"github.com/cputune/cputune/test/node"
)

var host *node.Host

func TestMain(m *testing.M) { node.TestMain(m, &host) }

// use gives a test a node whose kubelet sets quotas, as most tests assume.
func use(t *testing.T) *node.Node {
	t.Helper()
	n := host.Use(t)
	if n.NoCFSQuota {
		t.Skip("needs a node with cpuCFSQuota on")
	}
	return n
}

// useOnce is use for a test that does not depend on the kind of node. All but
// the first node of the matrix run with -short.
func useOnce(t *testing.T) *node.Node {
	t.Helper()
	if testing.Short() {
		t.Skip("does not depend on the kind of node, and runs on the first")
	}
	return use(t)
}

// useKubelet is use for a test that needs a real kubelet.
func useKubelet(t *testing.T) *node.Node {
	t.Helper()
	n := use(t)
	if !n.Kubelet {
		t.Skip("needs a real kubelet: see `make e2e`")
	}
	return n
}
