package cgroup

import (
	"strconv"
	"strings"
	"time"
)

// keptCounters stays well inside the usual limit of 1024 descriptors.
const keptCounters = 512

// Stat is a cgroup's counters.
type Stat struct {
	Periods, Throttled, Bursts      int64
	ThrottledTime, BurstTime, Usage time.Duration
}

// Stat reads the counters. Those that the kernel lacks are zero.
func (t *Tree) Stat(p Path) (Stat, error) {
	text, err := t.files.Read(t.dir("cpu", p) + "/cpu.stat")
	s := t.parseStat(text)
	if err == nil && t.Version == 1 {
		text, err = t.files.Read(t.usageFile(p))
		s.Usage = t.parseUsage(text)
	}
	return s, err
}

func (t *Tree) parseStat(text string) (s Stat) {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		n, _ := strconv.ParseInt(value, 10, 64)
		spent := time.Duration(n)
		if t.Version == 2 {
			spent *= time.Microsecond
		}
		switch key {
		case "nr_periods":
			s.Periods = n
		case "nr_throttled":
			s.Throttled = n
		case "nr_bursts":
			s.Bursts = n
		case "throttled_time", "throttled_usec":
			s.ThrottledTime = spent
		case "burst_time", "burst_usec":
			s.BurstTime = spent
		case "usage_usec":
			s.Usage = spent
		}
	}
	return s
}

func (t *Tree) usageFile(p Path) string { return t.file("cpuacct", p, "cpuacct.usage", "cpu.stat") }

func (t *Tree) parseUsage(text string) time.Duration {
	if t.Version == 2 {
		return t.parseStat(text).Usage
	}
	ns, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return time.Duration(ns)
}

// Usage returns the CPU time that the cgroup has used. Opening the file is most
// of the cost, so it stays open until Forget.
func (t *Tree) Usage(p Path) (time.Duration, error) {
	if t.counters[p] == nil {
		counter, err := t.files.Open(t.usageFile(p))
		if err != nil {
			return 0, err
		}
		t.counters[p] = counter
	}
	text, err := t.counters[p].Read()
	if err != nil || len(t.counters) > keptCounters {
		t.Forget(p)
	}
	return t.parseUsage(text), err
}

// Forget closes the cgroup's usage counter.
func (t *Tree) Forget(p Path) {
	if counter := t.counters[p]; counter != nil {
		counter.Close()
		delete(t.counters, p)
	}
}

// ForgetAll closes every usage counter.
func (t *Tree) ForgetAll() {
	for p := range t.counters {
		t.Forget(p)
	}
}
