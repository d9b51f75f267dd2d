package rebalance

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cputune/cputune/pkg/placement"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
	"github.com/cputune/cputune/pkg/topology/topologytest"
)

func TestThresholds(t *testing.T) {
	for _, tc := range []struct {
		settings strategy.Rebalance
		loads    []float64
		want     [3]float64
	}{
		{strategy.Rebalance{Low: 5, High: 5, Deviation: true}, []float64{10, 48, 52, 50, 90}, [3]float64{50, 45, 55}},
		{strategy.Rebalance{Low: 60, High: 70, Deviation: true}, []float64{100, 50, 0}, [3]float64{50, 0, 100}},
		{strategy.Rebalance{Low: 20, High: 70}, []float64{100, 50, 0}, [3]float64{50, 20, 70}},
	} {
		if a := assess(tc.settings, strategy.L3, tc.loads); [3]float64{a.Average, a.Low, a.High} != tc.want {
			t.Errorf("%+v: got %+v, want %v", tc.settings, a, tc.want)
		}
	}
}

// simulate starts containers of steady appetites in the first domain, runs for
// an hour, and returns the moves by step.
func simulate(machine *topology.Topology, settings strategy.Rebalance, want strategy.Cpuset, appetites ...int64) map[int]Move {
	in := placement.Input{Topology: machine, Policy: &strategy.Policy{Node: strategy.NodeSettings{Rebalance: &settings}}}
	for i := range appetites {
		in.Containers = append(in.Containers, placement.Container{Key: fmt.Sprint(i), Managed: true, Cpuset: &want,
			Previous: placement.Assignment{CPUs: machine.L3[0].CPUs, Within: want.Within}})
	}
	var r Rebalancer
	moves := map[int]Move{}
	for step := range int(time.Hour / Interval) {
		placed := placement.Place(in)
		in.Load = make(topology.Load, machine.Online.Size())
		for i, c := range placed.Containers {
			for cpu := range c.CPUs.All() {
				in.Load[cpu] += appetites[i] / int64(c.CPUs.Size())
			}
		}
		usage := map[string]int64{}
		for i, c := range placed.Containers {
			room := 1000 * int64(c.CPUs.Size())
			usage[fmt.Sprint(i)] = appetites[i] * room / max(in.Load.Millis(c.CPUs), room)
		}
		for cpu := range in.Load {
			in.Load[cpu] = min(in.Load[cpu], 1000)
		}
		_, move := r.Step(time.Unix(0, 0).Add(time.Duration(step)*Interval), in, placed, usage)
		for i, c := range in.Containers {
			if move != nil && move.Key == c.Key {
				moves[step], in.Containers[i].Previous = *move, move.To
			}
		}
	}
	return moves
}

func TestMoves(t *testing.T) {
	machine, band := topologytest.Named("qemu-2x1x2"), strategy.Rebalance{Low: 10, High: 10, Deviation: true}
	numa := strategy.Cpuset{Within: strategy.NUMA}
	if moves := simulate(machine, band, numa, 1000, 1000); len(moves) != 1 || moves[patience-1].To.CPUs.String() != "2-3" {
		t.Errorf("two busy containers: %v", moves)
	}
	if moves := simulate(machine, band, numa, 2000, 0); len(moves) != 0 {
		t.Errorf("one that would overload any domain: %v", moves)
	}
	if moves := simulate(machine, strategy.Rebalance{Low: 20, High: 90}, numa, 800, 800); len(moves) != 0 {
		t.Errorf("under the high threshold: %v", moves)
	}
	numa.LocalMemory = true
	if moves := simulate(machine, band, numa, 1000, 1000); len(moves) != 0 {
		t.Errorf("away from its memory: %v", moves)
	}
}

func TestSteadyLoadSettles(t *testing.T) {
	machine, total := topologytest.Named("threadripper-2990wx"), 0
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		appetites := make([]int64, 2+random.IntN(20))
		for i := range appetites {
			appetites[i] = random.Int64N(3000)
		}
		settings := []strategy.Rebalance{{Low: 10, High: 10, Deviation: true}, {Low: 30, High: 60}}[seed%2]
		moves := simulate(machine, settings, strategy.Cpuset{Within: strategy.L3}, appetites...)
		moved := map[string]bool{}
		for step, move := range moves {
			if _, soon := moves[step+1]; soon || moved[move.Key] {
				t.Fatalf("seed %d: too soon or twice at step %d: %v", seed, step, moves)
			}
			moved[move.Key] = true
		}
		total += len(moves)
	}
	if total == 0 {
		t.Error("nothing ever moved")
	}
}
