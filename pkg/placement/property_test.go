package placement

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
	"github.com/cputune/cputune/pkg/topology/topologytest"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func drawCPUs(t *rapid.T, machine *topology.Topology) cpuset.Set {
	n := machine.Online.Size() + 2
	var ids []int
	for range rapid.IntRange(1, 3).Draw(t, "ranges") {
		from := rapid.IntRange(0, n).Draw(t, "from")
		for id := range rapid.IntRange(1, n).Draw(t, "length") {
			ids = append(ids, from+id)
		}
	}
	return cpuset.Of(ids...)
}

func drawPolicy(t *rapid.T, machine *topology.Topology) *strategy.Policy {
	policy := &strategy.Policy{Pools: map[string]strategy.Pool{}}
	policy.Node.Reserved = rapid.SampledFrom([]strategy.Reserved{
		{}, {Auto: true}, {Millis: rapid.Int64Range(1, 5000).Draw(t, "millis")}, {CPUs: drawCPUs(t, machine)},
	}).Draw(t, "reserved")
	for _, name := range []string{"a", "b"}[:rapid.IntRange(0, 2).Draw(t, "pools")] {
		policy.Pools[name] = rapid.SampledFrom([]strategy.Pool{
			{Share: 25}, {Share: 100}, {NUMA: cpuset.Of(1)}, {Size: rapid.IntRange(1, 40).Draw(t, "size")}, {CPUs: drawCPUs(t, machine)},
		}).Draw(t, "pool")
	}
	return policy
}

func drawContainer(t *rapid.T, machine *topology.Topology, key string) Container {
	pool := rapid.SampledFrom([]string{"", "", "", "a", "b"}).Draw(t, "pool")
	local := rapid.Bool().Draw(t, "local")
	return Container{
		Key:           key,
		Managed:       rapid.IntRange(0, 9).Draw(t, "managed") < 9,
		RequestMillis: 250 * rapid.Int64Range(0, int64(machine.Online.Size())+4).Draw(t, "request"),
		Cpuset: rapid.SampledFrom([]*strategy.Cpuset{
			{Exclusive: true}, {Exclusive: true, Pool: pool, LocalMemory: local}, {Within: strategy.L3, Pool: pool, LocalMemory: local},
			{Within: strategy.NUMA}, nil, {Shared: true}, {Pool: "a"}, {CPUs: drawCPUs(t, machine)},
		}).Draw(t, "cpuset"),
	}
}

// TestInvariants takes random nodes through starts, stops, resizes and reloads.
func TestInvariants(t *testing.T) {
	var machines []*topology.Topology
	for _, m := range topologytest.Machines() {
		machines = append(machines, topologytest.Named(m.Name))
	}
	rapid.Check(t, func(t *rapid.T) {
		machine := machines[rapid.IntRange(0, len(machines)-1).Draw(t, "machine")]
		in := Input{Topology: machine, Policy: drawPolicy(t, machine)}
		if rapid.IntRange(0, 3).Draw(t, "narrow") == 3 {
			in.Allowed, in.StaticPolicy = drawCPUs(t, machine), rapid.Bool().Draw(t, "static")
		}
		for step := range 30 {
			action := rapid.SampledFrom([]string{"start", "start", "start", "stop", "resize", "reload"}).Draw(t, "action")
			var c *Container
			if len(in.Containers) > 0 {
				c = &in.Containers[rapid.IntRange(0, len(in.Containers)-1).Draw(t, "which")]
			}
			switch {
			case action == "start" || c == nil:
				in.Containers = append(in.Containers, drawContainer(t, machine, strconv.Itoa(step*7%30)))
			case action == "stop":
				c.Stopped = !c.Stopped
			case action == "resize":
				c.RequestMillis = drawContainer(t, machine, "").RequestMillis
			default:
				in.Policy = drawPolicy(t, machine)
			}
			r := Place(in)
			checkInvariants(t, in, r)

			reversed := in
			reversed.Containers = slices.Clone(in.Containers)
			slices.Reverse(reversed.Containers)
			other := Place(reversed)
			if slices.Reverse(other.Containers); !reflect.DeepEqual(r, other) {
				t.Fatalf("the order of the input matters:\n%s\n%s", describe(r), describe(other))
			}
			for i := range in.Containers {
				in.Containers[i].Previous = r.Containers[i].Assignment
			}
			again := Place(in)
			for i, placed := range again.Containers {
				if placed.Assignment != r.Containers[i].Assignment {
					t.Fatalf("container %d moved for no reason:\n%s\n%s", i, describe(r), describe(again))
				}
			}
		}
	})
}

func checkInvariants(t *rapid.T, in Input, r Result) {
	check := func(ok bool, what string) {
		if !ok {
			t.Fatalf("%s: %s (shared %s, reserved %s)", what, describe(r), r.Shared, r.Reserved)
		}
	}
	check(r.Allowed.Within(in.Topology.Online), "offline CPUs are allowed")
	check(r.Allowed.Within(in.Allowed) || !in.Allowed.Overlaps(in.Topology.Online), "outside the parent")
	check(!r.Shared.Empty(), "nothing is shared")
	check(r.Shared.Union(r.Reserved).Union(r.Exclusive) == r.Allowed &&
		r.Shared.Size()+r.Reserved.Size()+r.Exclusive.Size() == r.Allowed.Size(), "not a partition")
	var exclusive cpuset.Set
	var demand int64
	for i, c := range in.Containers {
		got := r.Containers[i]
		switch {
		case !c.Managed:
			check(got.Assignment == Assignment{}, "an unmanaged container is placed")
			continue
		case c.Stopped:
			continue
		case got.Exclusive:
			check(!in.StaticPolicy, "exclusive under the static policy")
			check(!got.CPUs.Overlaps(exclusive), "exclusive sets overlap")
			check(int64(got.CPUs.Size())*1000 >= c.RequestMillis && !got.CPUs.Empty(), "less than the request")
			check(got.CPUs.Size() < wholeCPUs(c.RequestMillis)+4, "a core too many")
			for cpu := range got.CPUs.All() {
				check(in.Topology.CoreOf(cpu).CPUs.Intersect(r.Allowed).Within(got.CPUs), "part of a core")
			}
			exclusive = exclusive.Union(got.CPUs)
		default:
			demand += c.RequestMillis
			check(got.CPUs.Within(r.Shared), "on reserved or exclusive CPUs")
			check(!got.CPUs.Empty() || r.Shared == r.Allowed, "left on all CPUs")
		}
		if c.Cpuset == nil {
			continue
		}
		check(got.Mems.Within(in.Topology.Memory) && (got.Mems.Empty() || c.Cpuset.LocalMemory), "wrong mems")
		if got.Within != "" {
			check(slices.ContainsFunc(Domains(in.Topology, got.Within), func(d topology.Domain) bool { return got.CPUs.Within(d.CPUs) }), "in two domains")
		}
		served := !got.CPUs.Empty() && got.Exclusive == c.Cpuset.Exclusive && got.Within == c.Cpuset.Within &&
			(c.Cpuset.Pool == "" || got.CPUs.Within(r.Pools[c.Cpuset.Pool])) && (c.Cpuset.CPUs.Empty() || got.CPUs == c.Cpuset.CPUs)
		check(served || len(got.Notes) > 0, "not served, and no reason given")
	}
	check(exclusive == r.Exclusive, "exclusive CPUs without an owner")
	check(exclusive.Empty() || int64(r.Shared.Size())*1000 >= demand, "the shared set is too small")
}
