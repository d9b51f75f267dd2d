package cgroup_test

import (
	"math/rand/v2"
	"testing"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cgroup/cgrouptest"
	"github.com/cputune/cputune/pkg/cpuset"
)

// From any state that the kernel allows to any other, it accepts every write,
// and the second time there is none.
func TestApplyIsOrderedAndSkipsWhatIsThere(t *testing.T) {
	paths := []cgroup.Path{"/pod", "/pod/scope", "/pod/scope/leaf"}
	for version := 1; version <= 2; version++ {
		r := rand.New(rand.NewPCG(uint64(version), 3))
		kernel := cgrouptest.New(version, cpuset.Of(0, 1, 2, 3))
		kernel.Make(paths[2])
		tree, err := cgroup.Detect(kernel)
		if err != nil {
			t.Fatal(err)
		}
		for range 500 {
			var targets []cgroup.Target
			above, cpus := cgroup.None(), cpuset.Of(r.IntN(4), r.IntN(4))
			for i, path := range paths {
				period := []int64{10_000, 33_000, 100_000, 1_000_000}[r.IntN(4)]
				g := cgroup.Target{Path: path, Fields: cgroup.Quota | cgroup.Burst, Want: cgroup.Values{Bandwidth: cgroup.None(), CPUs: cpus}}
				if r.IntN(5) > 0 {
					above = cgroup.Bandwidth{Quota: 1000 + r.Int64N(4*period), Period: period}.AtMost(above)
					g.Want.Bandwidth, g.Want.Burst = above, r.Int64N(above.Quota+1)
				}
				if i > 0 {
					g.Fields |= cgroup.CPUs
				}
				targets = append(targets, g)
			}
			tree.Apply(targets)
			for _, g := range targets {
				if got := kernel.Groups[g.Path].Values; g.Err != nil || got.Differs(g.Want).Has(g.Fields) {
					t.Fatalf("v%d: %s holds %+v, want %+v: %v", version, g.Path, got, g.Want, g.Err)
				}
			}
			kernel.Writes = nil
			if tree.Apply(targets); len(kernel.Writes) > 0 {
				t.Fatalf("v%d: wrote %v again", version, kernel.Writes)
			}
		}
	}
}
