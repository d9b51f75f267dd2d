package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// T is the part of testing.T that a Node needs.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
}

// Node is one test's use of a Host, with its own plugin, strategy and pods.
// Methods fail the test on an error; those that return one suit any goroutine.
type Node struct {
	*Host
	Dir          string // scratch space
	StrategyFile string
	RunDir       string
	StateDir     string
	Plugin       *Process // nil while it is not running

	t          T
	pluginArgs []string

	mu      sync.Mutex
	running []*Pod
}

// TestMain starts the node that CPUTUNE_NODE names, stores it in host, runs the
// tests and exits. Without root, host stays nil and Use skips each test.
func TestMain(m *testing.M, host **Host) {
	o, err := FromEnv()
	if err == nil {
		*host, err = Enter(o)
	}
	if err != nil && !errors.Is(err, ErrNotRoot) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	if *host != nil {
		(*host).Close()
	}
	os.Exit(status)
}

// Use gives a test the node, and removes what the test started when it ends.
func (h *Host) Use(t testing.TB) *Node {
	t.Helper()
	if h == nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%v, and CI may leave no test out", ErrNotRoot)
		}
		t.Skipf("LEFT OUT: %v", ErrNotRoot)
	}
	return h.newNode(t)
}

// Do is Use for a program that is not a test. A failure ends work and is returned.
func (h *Host) Do(work func(*Node)) error {
	var s script
	s.step(func() { work(h.newNode(&s)) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.step(cleanup)
	}
	return s.err
}

func (h *Host) newNode(t T) *Node {
	t.Helper()
	dir, err := os.MkdirTemp(WorkDir, "t")
	n := &Node{
		Host: h, t: t, Dir: dir,
		StrategyFile: filepath.Join(dir, "etc", "strategy.yaml"),
		RunDir:       filepath.Join(dir, "run"),
		StateDir:     filepath.Join(dir, "state"),
	}
	n.Must(err)
	n.Must(os.Mkdir(filepath.Dir(n.StrategyFile), 0o755))
	t.Cleanup(n.cleanUp)
	return n
}

func (n *Node) cleanUp() {
	if n.t.Failed() {
		ShowLog(tail(n.pluginLog(), 40) + tail(logFile("runtime"), 8) + tail(logFile("kubelet"), 8))
	}
	n.Plugin.Kill()
	var err error
	if n.daemon.Exited() {
		err = n.startRuntime()
	}
	n.Must(errors.Join(err, n.removePods(), os.RemoveAll(n.Dir)))
}

// ShowLog prints a log for a test that has failed. It goes past the test's own
// output, so that `go test` and test/results can end with the failure's message.
func ShowLog(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(os.Stderr, "|", strings.TrimSuffix(line, "\n"))
	}
}

// Must fails the test on an error.
func (n *Node) Must(err error) {
	if err != nil {
		n.t.Helper()
		n.t.Fatalf("%v", err)
	}
}

// Eventually waits for check to succeed.
func (n *Node) Eventually(check func() error) {
	n.t.Helper()
	n.Within(Patience, check)
}

// Within is Eventually with another limit.
func (n *Node) Within(limit time.Duration, check func() error) {
	n.t.Helper()
	if err := retry(limit, check); err != nil {
		n.t.Fatalf("after %v: %v", limit, err)
	}
}

// StopRuntime ends the runtime's daemon. Containers go on.
func (n *Node) StopRuntime() {
	n.t.Helper()
	n.Must(n.daemon.Stop())
}

// StartRuntime starts it again, and waits for CRI to answer.
func (n *Node) StartRuntime() {
	n.t.Helper()
	n.Must(n.startRuntime())
}

// RestartRuntime does both. A WaitConnected after it waits for n.Plugin's next connection.
func (n *Node) RestartRuntime() {
	n.t.Helper()
	n.StopRuntime()
	if n.Plugin != nil {
		n.WaitDisconnected()
	}
	n.StartRuntime()
}

// RuntimeProcess is the runtime's daemon.
func (h *Host) RuntimeProcess() *Process { return h.daemon }

// RuntimeErrors counts the lines of the runtime's log that tell of a failed CRI call.
func (n *Node) RuntimeErrors(call string) (count int) {
	n.t.Helper()
	log, err := os.ReadFile(logFile("runtime"))
	n.Must(err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, call) && strings.Contains(line, "error") {
			count++
		}
	}
	return count
}

// ImportImage makes an OCI archive's image available to pods.
func (n *Node) ImportImage(archive string) {
	n.t.Helper()
	n.Must(n.runtime.importImage(archive))
}

// script is a T for a program.
type script struct {
	cleanups []func()
	err      error
}

type fatal struct{}

func (s *script) Helper()          {}
func (s *script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *script) Failed() bool     { return s.err != nil }

func (s *script) Fatalf(format string, args ...any) {
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
	panic(fatal{})
}

func (s *script) step(work func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (fatal{}) {
			panic(cause)
		}
	}()
	work()
}
