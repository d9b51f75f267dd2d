package cpuset

import (
	"math/rand/v2"
	"testing"
)

func TestParse(t *testing.T) {
	for list, want := range map[string]string{"": "", "\n": "", "0-3, 8": "0-3,8", "3,1,2\n": "1-3", "0 - 1": "0-1", "8191": "8191"} {
		if s, err := Parse(list); err != nil || s.String() != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", list, s, err, want)
		}
	}
	for _, list := range []string{"8192", "0-99999999999", "3-1", "-1", "1,", "a", "1-2-3", "1 2"} {
		if s, err := Parse(list); err == nil {
			t.Errorf("Parse(%q) = %q, want an error", list, s)
		}
	}
}

func TestAlgebraAgreesWithMembership(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	random := func() Set {
		ids := make([]int, r.IntN(8))
		for i := range ids {
			ids[i] = r.IntN(40)
		}
		return Of(ids...)
	}
	for range 2000 {
		a, b := random(), random()
		where := func(keep func(inA, inB bool) bool) Set {
			var ids []int
			for id := range 40 {
				if keep(a.Has(id), b.Has(id)) {
					ids = append(ids, id)
				}
			}
			return Of(ids...)
		}
		both, onlyA := where(func(a, b bool) bool { return a && b }), where(func(a, b bool) bool { return a && !b })
		again, err := Parse(a.String())
		if a.Union(b) != where(func(a, b bool) bool { return a || b }) || a.Intersect(b) != both || a.Minus(b) != onlyA ||
			a.Overlaps(b) == both.Empty() || a.Within(b) != onlyA.Empty() || a.Size() != both.Size()+onlyA.Size() ||
			err != nil || again != a {
			t.Fatalf("wrong for [%s] and [%s]", a, b)
		}
	}
}
