package node

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/test/kernel"
)

// Write is a write to a cgroup, by anyone.
type Write struct {
	Cgroup string // its Path
	Field  string // quota, period, burst or cpuset; cpu.max counts as quota
	Time   time.Time
}

// Watch records writes to cgroups. The kernel merges writes to one file that
// follow each other before the first has been read.
type Watch struct {
	node    *Node
	inotify *os.File
	files   map[uint32]Write
	marker  string
	caught  chan struct{}

	mu     sync.Mutex
	writes []Write
}

// Watch records writes to these cgroups from now on.
func (n *Node) Watch(cgroups ...Cgroup) *Watch {
	n.t.Helper()
	// A write can be read back before inotify hears of it. The answer waits for the plugin to finish.
	_, _ = n.Query(report.Query{Brief: true}) // there may be no plugin
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	n.Must(err)
	w := &Watch{node: n, inotify: os.NewFile(uintptr(fd), "inotify"), files: map[uint32]Write{}, caught: make(chan struct{})}
	n.t.Cleanup(func() { _ = w.inotify.Close() })
	add := func(path string, write Write) error {
		id, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY)
		if err == nil {
			w.files[uint32(id)] = write
		}
		return os.NewSyscallError("watching "+path, err)
	}
	fields := map[string]string{
		"cpu.cfs_quota_us": "quota", "cpu.cfs_period_us": "period", "cpu.cfs_burst_us": "burst", "cpuset.cpus": "cpuset",
	}
	if kernel.V2() {
		fields = map[string]string{"cpu.max": "quota", "cpu.max.burst": "burst", "cpuset.cpus": "cpuset"}
	}
	for _, g := range cgroups {
		for file, field := range fields {
			n.Must(add(g.File(file), Write{Cgroup: g.Path, Field: field}))
		}
	}
	marker, err := os.CreateTemp(n.Dir, "watch")
	n.Must(err)
	w.marker = marker.Name()
	n.Must(errors.Join(marker.Close(), add(w.marker, Write{})))
	go w.read()
	return w
}

// Watch records writes to the pod's cgroup and to those of its ordinary containers.
func (p *Pod) Watch() *Watch {
	p.node.t.Helper()
	cgroups := []Cgroup{p.Cgroup()}
	for _, c := range p.all()[len(p.Init):] {
		cgroups = append(cgroups, c.Cgroups()...)
	}
	return p.node.Watch(cgroups...)
}

func (w *Watch) read() {
	buffer := make([]byte, 4096)
	for {
		size, err := w.inotify.Read(buffer)
		if err != nil {
			return
		}
		// An event on a watched file has no name, so all have one size.
		for event := range slices.Chunk(buffer[:size], unix.SizeofInotifyEvent) {
			if binary.NativeEndian.Uint32(event[4:])&unix.IN_MODIFY == 0 {
				continue
			}
			write := w.files[binary.NativeEndian.Uint32(event)]
			if write.Field == "" {
				w.caught <- struct{}{}
				continue
			}
			write.Time = time.Now()
			w.mu.Lock()
			w.writes = append(w.writes, write)
			w.mu.Unlock()
		}
	}
}

// Take returns every write since the last Take, in order.
func (w *Watch) Take() []Write {
	w.node.t.Helper()
	// Events come in order, so the marker's follows all that are pending.
	w.node.Must(os.Truncate(w.marker, 0))
	<-w.caught
	w.mu.Lock()
	defer w.mu.Unlock()
	writes := w.writes
	w.writes = nil
	return writes
}
