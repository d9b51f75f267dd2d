package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
	"github.com/cputune/cputune/pkg/topology/topologytest"
)

func list(text string) cpuset.Set { return topologytest.List(text) }

func plain(key string, millis int64) Container {
	return Container{Key: key, Managed: true, RequestMillis: millis}
}

func with(key string, millis int64, want strategy.Cpuset) Container {
	c := plain(key, millis)
	c.Cpuset = &want
	return c
}

func exclusive(key string, millis int64) Container {
	return with(key, millis, strategy.Cpuset{Exclusive: true})
}

func (c Container) had(cpus string) Container {
	c.Previous = Assignment{CPUs: list(cpus), Exclusive: c.Cpuset.Exclusive, Within: c.Cpuset.Within}
	return c
}

func (c Container) stopped() Container {
	c.Stopped = true
	return c
}

// describe writes each container as CPUS, with ! if exclusive, @MEMS and (reason).
func describe(r Result) string {
	var words []string
	for _, c := range r.Containers {
		word := c.CPUs.String()
		if word == "" {
			word = "-"
		}
		if c.Exclusive {
			word += "!"
		}
		if !c.Mems.Empty() {
			word += "@" + c.Mems.String()
		}
		for _, note := range c.Notes {
			word += "(" + note.Reason + ")"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestPlace(t *testing.T) {
	type all = []Container
	type pools = map[string]strategy.Pool
	l3 := strategy.Cpuset{Within: strategy.L3}
	waiting := exclusive("w", 1000)
	waiting.Previous.Waiting = true
	reserved := func(r strategy.Reserved) strategy.Policy {
		return strategy.Policy{Node: strategy.NodeSettings{Reserved: r}}
	}
	for _, tc := range []struct {
		name, machine string
		policy        strategy.Policy
		in            Input
		containers    all
		want          string
	}{
		{name: "nothing asked", machine: "m5.2xlarge", containers: all{plain("a", 500)}, want: "-"},
		{name: "lists are clamped or skipped", machine: "xeon-6230-socket-offline",
			containers: all{with("a", 0, strategy.Cpuset{CPUs: list("0-63")}), with("b", 0, strategy.Cpuset{CPUs: list("20-39")})},
			want:       "0-19,40-59(cpus_outside_node) -(cpus_outside_node)"},
		{name: "whole cores, and the others leave", machine: "m5.2xlarge",
			containers: all{exclusive("a", 2500), plain("b", 100), {Key: "protected"}, with("c", 0, strategy.Cpuset{CPUs: list("1-3")})},
			want:       "2-3,6-7! 0-1,4-5 - 1(cpus_taken)"},
		{name: "hybrid cores, the wide ones first", machine: "core-i9-12900k", containers: all{exclusive("a", 5000)}, want: "12-15,23!"},
		{name: "one L3 where it fits", machine: "ryzen-3700x",
			containers: all{exclusive("a", 6000).had("5-7,13-15"), exclusive("b", 4000)}, want: "5-7,13-15! 2-3,10-11!"},
		{name: "one NUMA node where no L3 fits", machine: "threadripper-2990wx",
			containers: all{exclusive("a", 12000)}, want: "24-27,30-31,56-59,62-63!"},
		{name: "the shared set keeps its requests", machine: "m5.2xlarge",
			containers: all{exclusive("a", 4000), plain("b", 4100)}, want: "-(exclusive_unavailable) -"},
		{name: "and one CPU", machine: "single", containers: all{exclusive("a", 1000)}, want: "-(exclusive_unavailable)"},
		{name: "the holder comes before the newcomer", machine: "qemu-2x1x2",
			containers: all{exclusive("a", 1000), exclusive("b", 1000).had("0-1")}, want: "2-3(exclusive_unavailable) 0-1!"},
		{name: "a resize keeps its cores", machine: "ryzen-3700x",
			containers: all{exclusive("a", 4000).had("0,8"), exclusive("b", 1000).had("4-5,12-13")}, want: "0,3,8,11! 5,13!"},
		{name: "a stopped container's cores are shared, and given last", machine: "m5.2xlarge",
			containers: all{exclusive("a", 2000).had("3,7").stopped(), exclusive("b", 2000), plain("c", 0)}, want: "3,7! 2,6! 0-1,3-5,7"},
		{name: "but given", machine: "m5.2xlarge",
			containers: all{exclusive("a", 4000).had("2-3,6-7").stopped(), exclusive("b", 6000)}, want: "- 1-3,5-7!"},
		{name: "though not to one that was waiting", machine: "qemu-2x1x2",
			containers: all{exclusive("a", 2000).had("2-3").stopped(), waiting}, want: "2-3! -(exclusive_unavailable)"},
		{name: "which is served once they are free", machine: "qemu-2x1x2", containers: all{waiting}, want: "2-3!"},
		{name: "static policy", machine: "m5.2xlarge", in: Input{StaticPolicy: true, Allowed: list("0-1,4-5")},
			containers: all{exclusive("a", 1000), with("b", 0, strategy.Cpuset{CPUs: list("1-2")})}, want: "-(static_policy) 1(cpus_outside_node)"},
		{name: "local memory", machine: "threadripper-2990wx", policy: strategy.Policy{Pools: pools{"two": {NUMA: list("2")}, "three": {NUMA: list("3")}}},
			containers: all{
				with("a", 1000, strategy.Cpuset{Exclusive: true, Pool: "two", LocalMemory: true}),
				with("b", 1000, strategy.Cpuset{Exclusive: true, Pool: "three", LocalMemory: true}),
			}, want: "23,55!@2 31,63!(no_local_memory)"},
		{name: "pools", machine: "ryzen-3700x",
			policy: strategy.Policy{Pools: pools{"list": {CPUs: list("7,15")}, "quarter": {Share: 25}, "big": {Size: 64}, "far": {NUMA: list("1")}}},
			containers: all{
				with("a", 0, strategy.Cpuset{Pool: "list"}), with("b", 0, strategy.Cpuset{Pool: "quarter"}),
				with("c", 0, strategy.Cpuset{Pool: "big"}), with("d", 0, strategy.Cpuset{Pool: "far", Exclusive: true}), exclusive("e", 2000),
			}, want: "7,15 5-6,13-14 0-3,5-11,13-15(pool_unavailable) 0-3,5-11,13-15(exclusive_unavailable)(pool_unavailable) 4,12!"},
		{name: "reserved list", machine: "m5.2xlarge", policy: reserved(strategy.Reserved{CPUs: list("0-1")}),
			containers: all{plain("a", 0), {Key: "protected"}, exclusive("b", 5000)}, want: "2-7 - 2-7(exclusive_unavailable)"},
		{name: "auto takes a CPU of eight", machine: "m5.2xlarge", policy: reserved(strategy.Reserved{Auto: true}), containers: all{plain("a", 0)}, want: "1-7"},
		{name: "and none of four", machine: "raspberry-pi-4", policy: reserved(strategy.Reserved{Auto: true}), containers: all{plain("a", 0)}, want: "-"},
		{name: "an amount takes siblings", machine: "m5.2xlarge", policy: reserved(strategy.Reserved{Millis: 1500}), containers: all{plain("a", 0)}, want: "1-3,5-7"},
		{name: "reserved never takes all", machine: "raspberry-pi-4", policy: reserved(strategy.Reserved{CPUs: list("0-7")}), containers: all{plain("a", 0)}, want: "-"},
		{name: "within spreads", machine: "ryzen-3700x",
			containers: all{with("a", 0, l3), with("b", 0, l3), with("c", 9000, l3)}, want: "0-3,8-11 4-7,12-15 -(no_domain_fits)"},
		{name: "within takes the least loaded, and stays", machine: "qemu-2x1x2", in: Input{Load: topology.Load{900, 800, 0, 100}},
			containers: all{with("a", 0, l3), with("b", 0, l3).had("0-1")}, want: "2-3 0-1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			in := tc.in
			in.Topology, in.Policy, in.Containers = topologytest.Named(tc.machine), &tc.policy, tc.containers
			if got := describe(Place(in)); got != tc.want {
				t.Errorf("\n got %s\nwant %s", got, tc.want)
			}
		})
	}
}

func TestAuto(t *testing.T) {
	for _, tc := range [][4]int{
		{-1, 200, 0, 0}, {1, -1, 0, 0}, {1, 110, 48, 72}, {1, 200, 368, 552}, {2, 200, 376, 564},
		{3, 200, 384, 576}, {4, 200, 384, 576}, {8, 200, 392, 588}, {16, 200, 408, 612}, {34, 200, 444, 666},
	} {
		if got := Auto(tc[0], tc[1]); got != (Reservation{int64(tc[2]), int64(tc[3])}) {
			t.Errorf("%d CPUs, %d pods: got %+v, want %v", tc[0], tc[1], got, tc[2:])
		}
	}
}

// BenchmarkPlace adds one container to 500 on 512 CPUs, of which 50 are
// exclusive, 200 confined to an L3 and 50 in a pool.
func BenchmarkPlace(b *testing.B) {
	in := Input{Topology: topologytest.Named("epyc-9754"), Load: make(topology.Load, 512), Pods: 500, Policy: &strategy.Policy{
		Node:  strategy.NodeSettings{Reserved: strategy.Reserved{Auto: true}},
		Pools: map[string]strategy.Pool{"fast": {Share: 10}},
	}}
	for i := range 500 {
		switch key := fmt.Sprintf("%08x/app", uint32(i)*2654435761); i % 10 {
		case 0:
			in.Containers = append(in.Containers, exclusive(key, 3000))
		case 1, 2, 3, 4:
			in.Containers = append(in.Containers, with(key, 500, strategy.Cpuset{Within: strategy.L3}))
		case 5:
			in.Containers = append(in.Containers, with(key, 250, strategy.Cpuset{Pool: "fast"}))
		default:
			in.Containers = append(in.Containers, plain(key, 250))
		}
	}
	for i, placed := range Place(in).Containers {
		in.Containers[i].Previous = placed.Assignment
	}
	for name, added := range map[string]Container{"exclusive": exclusive("new", 8000), "within": with("new", 1000, strategy.Cpuset{Within: strategy.L3})} {
		b.Run(name, func(b *testing.B) {
			in := in
			in.Containers = slices.Concat(in.Containers, []Container{added})
			for b.Loop() {
				if got := Place(in).Containers[500]; got.Notes != nil {
					b.Fatal(got.Notes)
				}
			}
		})
	}
}
