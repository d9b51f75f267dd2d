// Package topologytest builds the sysfs of machines, for tests.
package topologytest

import (
	"fmt"
	"testing/fstest"

	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/topology"
)

// Machine is the shape of a machine.
type Machine struct {
	Name                string
	Sockets             int
	Nodes, Caches       int  // in a socket; 0 for a sysfs without them
	Cores, Threads      int  // in a socket, and in a core
	SmallCores          int  // further cores in a socket, of one thread each
	Adjacent            bool // siblings are n and n+1, not half the machine apart
	Offline, Memoryless string
}

// Machines returns the shapes of some real machines.
func Machines() []Machine {
	return []Machine{
		{Name: "single", Sockets: 1, Cores: 1, Threads: 1},
		{Name: "raspberry-pi-4", Sockets: 1, Cores: 4, Threads: 1},
		{Name: "qemu-2x1x2", Sockets: 2, Nodes: 1, Caches: 1, Cores: 1, Threads: 2, Adjacent: true},
		{Name: "m5.2xlarge", Sockets: 1, Nodes: 1, Caches: 1, Cores: 4, Threads: 2},
		{Name: "ryzen-3700x", Sockets: 1, Nodes: 1, Caches: 2, Cores: 8, Threads: 2},
		{Name: "core-i9-12900k", Sockets: 1, Nodes: 1, Caches: 1, Cores: 8, Threads: 2, SmallCores: 8, Adjacent: true},
		{Name: "threadripper-2990wx", Sockets: 1, Nodes: 4, Caches: 8, Cores: 32, Threads: 2, Memoryless: "1,3"},
		{Name: "xeon-6230", Sockets: 2, Nodes: 1, Caches: 1, Cores: 20, Threads: 2},
		{Name: "xeon-6230-socket-offline", Sockets: 2, Nodes: 1, Caches: 1, Cores: 20, Threads: 2, Offline: "20-39,60-79"},
		{Name: "xeon-6230-smt-off", Sockets: 2, Nodes: 1, Caches: 1, Cores: 20, Threads: 2, Offline: "40-79"},
		{Name: "ampere-altra", Sockets: 1, Nodes: 1, Cores: 80, Threads: 1},
		{Name: "power9", Sockets: 2, Nodes: 1, Caches: 8, Cores: 16, Threads: 4, Adjacent: true},
		{Name: "xeon-8480-snc4", Sockets: 2, Nodes: 4, Caches: 1, Cores: 56, Threads: 2},
		{Name: "epyc-9754", Sockets: 2, Nodes: 1, Caches: 16, Cores: 128, Threads: 2},
	}
}

// Named returns the topology of one of Machines.
func Named(name string) *topology.Topology {
	for _, m := range Machines() {
		if m.Name == name {
			return must(topology.Read(m.Sysfs()))
		}
	}
	panic("no machine is named " + name)
}

// List parses a CPU list that is known to be good.
func List(text string) cpuset.Set { return must(cpuset.Parse(text)) }

// Sysfs returns the machine's /sys. As in the kernel, an offline CPU has no
// topology or cache folder, and stays in its node's list.
func (m Machine) Sysfs() fstest.MapFS {
	type place struct{ socket, node, cache, core int }
	places := map[int]place{}
	perSocket := m.Cores + m.SmallCores
	for core := range m.Sockets * perSocket {
		threads := m.Threads
		if core%perSocket >= m.Cores {
			threads = 1
		}
		for thread := range threads {
			cpu := core + thread*m.Sockets*perSocket
			if m.Adjacent {
				cpu = len(places)
			}
			places[cpu] = place{core / perSocket, core * m.Nodes / perSocket, core * m.Caches / perSocket, core}
		}
	}
	where := func(match func(place) bool) cpuset.Set {
		var cpus []int
		for cpu, p := range places {
			if match(p) {
				cpus = append(cpus, cpu)
			}
		}
		return cpuset.Of(cpus...)
	}
	sys := fstest.MapFS{}
	write := func(name, text string) {
		sys["devices/system/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	online := where(func(place) bool { return true }).Minus(List(m.Offline))
	write("cpu/online", online.String())
	for cpu := range online.All() {
		own, dir := places[cpu], fmt.Sprintf("cpu/cpu%d/", cpu)
		core := where(func(p place) bool { return p.core == own.core }).Intersect(online).String()
		write(dir+"topology/thread_siblings_list", core)
		write(dir+"topology/core_siblings_list", where(func(p place) bool { return p.socket == own.socket }).Intersect(online).String())
		write(dir+"cache/index2/level", "2")
		write(dir+"cache/index2/shared_cpu_list", core)
		if m.Caches > 0 {
			write(dir+"cache/index3/level", "3")
			write(dir+"cache/index3/shared_cpu_list", where(func(p place) bool { return p.cache == own.cache }).Intersect(online).String())
		}
	}
	var nodes cpuset.Set
	for node := range m.Sockets * m.Nodes {
		nodes = nodes.Union(cpuset.Of(node))
		write(fmt.Sprintf("node/node%d/cpulist", node), where(func(p place) bool { return p.node == node }).String())
		write("node/online", nodes.String())
		write("node/has_memory", nodes.Minus(List(m.Memoryless)).String())
	}
	return sys
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
