package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cputune/cputune/pkg/cpuset"
)

// coresInRow keeps a row of two-thread cores within 80 columns.
const coresInRow = 16

// region is CPUs that are drawn with one mark.
type region struct {
	mark rune
	cpus cpuset.Set
	name string
}

// regions lists what the map shows. The first that has a CPU marks it.
func regions(s *Status) []region {
	markFor := func(i int, marks string) rune { return rune(marks[min(i, len(marks)-1)]) }
	var all []region
	for pod, c := range s.containers {
		if c.Exclusive {
			all = append(all, region{cpus: c.Wanted.CPUs, name: "exclusive to " + pod.fullName() + " " + c.Name})
		}
	}
	slices.SortFunc(all, func(a, b region) int { return cmp.Compare(a.name, b.name) })
	for i := range all {
		all[i].mark = markFor(i, "abcdefghijklmnopqrstuvwxyz#")
	}
	// A container that is restarting keeps its CPUs.
	kept := s.CPUs.Exclusive
	for _, r := range all {
		kept = kept.Minus(r.cpus)
	}
	all = append(all, region{'K', kept, "exclusive, kept for a container that is not running"}, region{'R', s.CPUs.Reserved, "reserved"})
	for i, name := range slices.Sorted(maps.Keys(s.CPUs.Pools)) {
		all = append(all, region{markFor(i, "123456789+"), s.CPUs.Pools[name], "pool " + name})
	}
	var online cpuset.Set
	for _, core := range s.CPUs.Cores {
		online = online.Union(core.CPUs)
	}
	all = append(all, region{'.', s.CPUs.Shared, "shared"}, region{'-', online.Minus(s.CPUs.Allowed), "outside the pods' cgroup"})
	return slices.DeleteFunc(all, func(r region) bool { return r.cpus.Empty() })
}

// drawCPUs draws a mark for each CPU, a word for each core, and rows for each L3 domain.
func drawCPUs(p *page, s *Status) {
	legend := regions(s)
	domains := map[[2]int][]Core{}
	for _, core := range s.CPUs.Cores {
		key := [2]int{core.NUMA, core.L3}
		domains[key] = append(domains[key], core)
	}
	t := table{{"NUMA", "L3", "CORES", "CPUS"}}
	for _, key := range slices.SortedFunc(maps.Keys(domains), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		numa, l3 := strconv.Itoa(key[0]), strconv.Itoa(key[1])
		for cores := range slices.Chunk(domains[key], coresInRow) {
			var words []string
			var cpus cpuset.Set
			for _, core := range cores {
				words = append(words, drawCore(core, legend))
				cpus = cpus.Union(core.CPUs)
			}
			t.row(numa, l3, strings.Join(words, " "), cpus.String())
			numa, l3 = "", ""
		}
	}
	p.table("", t)
	p.blank()
	t = nil
	for _, r := range legend {
		t.row(string(r.mark), r.cpus.String(), r.name)
	}
	p.table("", t)
}

func drawCore(core Core, legend []region) string {
	var word []rune
	for cpu := range core.CPUs.All() {
		mark := '?'
		if i := slices.IndexFunc(legend, func(r region) bool { return r.cpus.Has(cpu) }); i >= 0 {
			mark = legend[i].mark
		}
		word = append(word, mark)
	}
	return string(word)
}
