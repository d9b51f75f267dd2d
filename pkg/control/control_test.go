package control

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

// echo answers with the query's pod as the node, and reloads as it is told.
type echo struct{ reload func(context.Context) error }

func (echo) Status(q report.Query) (report.Status, error) { return report.Status{Node: q.Pod}, nil }
func (e echo) Reload(ctx context.Context) error           { return e.reload(ctx) }

func start(t *testing.T, h Handler) Client {
	t.Helper()
	// t.TempDir holds the test's name, which can make a socket's path too long.
	dir, err := os.MkdirTemp("", "control") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := Serve(t.Context(), dir, h); err != nil {
		t.Fatal(err)
	}
	return Client{dir}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestCallsCarryAnswersAndErrors(t *testing.T) {
	client := start(t, echo{func(context.Context) error { return errors.New("line 3: bad") }})
	if s, err := client.Status(report.Query{Pod: "web"}); err != nil || s.Node != "web" {
		t.Errorf("got %q, %v", s.Node, err)
	}
	wantError(t, client.Reload(t.Context()), "line 3: bad")
}

func TestAStuckCallHoldsUpNoOtherAndCanBeCancelled(t *testing.T) {
	entered := make(chan struct{})
	client := start(t, echo{func(ctx context.Context) error { close(entered); <-ctx.Done(); return nil }})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- client.Reload(ctx) }()
	<-entered
	if _, err := client.Status(report.Query{}); err != nil {
		t.Error(err)
	}
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestADeadDaemonIsNotRunningAndItsSocketIsReplaced(t *testing.T) {
	client := Client{start(t, echo{}).RunDir + "/dead"}
	if _, err := client.Status(report.Query{}); !errors.Is(err, ErrNotRunning) {
		t.Errorf("without a socket: %v", err)
	}
	if err := os.Mkdir(client.RunDir, 0o700); err != nil {
		t.Fatal(err)
	}
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: Socket(client.RunDir)})
	if err != nil {
		t.Fatal(err)
	}
	stale.SetUnlinkOnClose(false)
	_ = stale.Close()
	if _, err := client.Status(report.Query{}); !errors.Is(err, ErrNotRunning) {
		t.Errorf("with a stale socket: %v", err)
	}
	if err := Serve(t.Context(), client.RunDir, echo{}); err != nil {
		t.Fatal(err)
	}
	if _, err := client.Status(report.Query{}); err != nil {
		t.Error(err)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	client := start(t, echo{})
	_, err := client.Status(report.Query{Files: []strategy.File{{Content: make([]byte, maxRequest)}}})
	wantError(t, err, "larger than 16 MiB")

	for request, want := range map[string]string{"hello\n": "reading the request", `{"other":1}`: "does not know"} {
		conn, err := net.Dial("unix", Socket(client.RunDir))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, request)
		if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), want) {
			t.Errorf("%q got %s", request, answer)
		}
		_ = conn.Close()
	}
}

func TestOnlyRootIsAnswered(t *testing.T) {
	client := start(t, echo{})
	socket := Socket(client.RunDir)
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v; want mode 0600", info, err)
	}
	if os.Geteuid() != 0 {
		t.Skip("calling as another user needs root")
	}
	callAsNobody := func() error {
		done := make(chan error)
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends with its borrowed user
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 65534, 65534, 65534); errno != 0 {
				done <- errno
				return
			}
			_, err := client.Status(report.Query{})
			done <- err
		}()
		return <-done
	}
	wantError(t, callAsNobody(), socket+": only root")
	if err := errors.Join(os.Chmod(client.RunDir, 0o755), os.Chmod(socket, 0o666)); err != nil {
		t.Fatal(err)
	}
	if err := callAsNobody(); err == nil || err.Error() != errNotRoot.Error() {
		t.Errorf("with a loose mode, the daemon answered %v", err)
	}
}
