// Command suite runs test/integration in one guest, once for each kind of node.
//
//	suite KIND=PATTERN...
//
// KIND is as in CPUTUNE_NODE, and PATTERN selects tests as `go test -run` does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/cputune/cputune/test/guest"
	"github.com/cputune/cputune/test/node"
)

const rowTimeout = 30 * time.Minute

// row is one run of the tests.
type row struct {
	kind, pattern string
	tools         []string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "suite:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	rows, err := prepare(args)
	if err != nil || len(rows) == 0 {
		return err
	}
	top, err := node.Repository()
	if err != nil {
		return err
	}
	tests := filepath.Join(top, "bin", "test", "integration.test")
	build := exec.CommandContext(ctx, "go", "test", "-c", "-trimpath", "-o", tests, "./integration")
	build.Dir, build.Env, build.Stderr = filepath.Join(top, "test"), append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("building the tests: %w", err)
	}

	// A tool's libraries lie beside its folder.
	shares := []string{top}
	for _, r := range rows {
		for _, dir := range r.tools {
			if dir = strings.TrimSuffix(dir, "/bin"); !strings.HasPrefix(dir, top+"/") && !slices.Contains(shares, dir) {
				shares = append(shares, dir)
			}
		}
	}
	g, err := guest.Boot(ctx, os.Stderr, shares...)
	if err != nil {
		return err
	}
	defer g.Close()

	var failed []string
	for _, r := range rows {
		fmt.Printf("=== guest: %s\n", r.kind)
		began := time.Now()
		err := g.Run(ctx, r.script(top, tests), nil, os.Stdout, os.Stderr)
		if _, exited := errors.AsType[*ssh.ExitError](err); exited {
			failed = append(failed, r.kind)
		} else if err != nil {
			return err
		}
		fmt.Printf("=== guest: %s took %s\n", r.kind, time.Since(began).Round(time.Second))
	}
	if len(failed) > 0 {
		return fmt.Errorf("tests failed in the guest on %s", strings.Join(failed, " and "))
	}
	return nil
}

// prepare builds on the host what the rows need: the guest has no Go and no network.
func prepare(args []string) ([]row, error) {
	if len(args) == 0 {
		return nil, errors.New("want one or more of KIND=PATTERN")
	}
	var rows []row
	for _, arg := range args {
		kind, pattern, _ := strings.Cut(arg, "=")
		o, err := node.Parse(kind)
		if err != nil {
			return nil, err
		}
		tools, err := node.Tools(o)
		if err != nil {
			return nil, err
		}
		if o.Runtime == node.CRIO {
			dir, err := stageCRIO(tools[0])
			if errors.Is(err, exec.ErrNotFound) {
				fmt.Printf("=== guest: %s NOT RUN: %v\n", kind, err)
				continue
			} else if err != nil {
				return nil, err
			}
			tools = append(tools, dir)
		}
		rows = append(rows, row{kind, pattern, tools})
	}
	return rows, nil
}

// stageCRIO copies CRI-O from PATH to a new folder in dir. Its own folder may be /usr/bin, which cannot be shared.
func stageCRIO(dir string) (string, error) {
	dir = filepath.Join(dir, "crio.d")
	install := exec.Command("install", "-D", "--target-directory", dir)
	for _, name := range []string{"crio", "pinns"} {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", err
		}
		install.Args = append(install.Args, path)
	}
	install.Stderr = os.Stderr
	return dir, install.Run()
}

// script runs the row with mounts and a network of its own, and then stops its pods' slices, so that the next row
// finds a clean machine.
func (r row) script(top, tests string) string {
	inner := fmt.Sprintf(`mount --make-rshared /
for dir in %s /run/containerd /run/crio /run/nri /var/lib/kubelet /var/lib/crio /var/log; do
	mount --mkdir -t tmpfs tmpfs $dir
done
exec %s -test.v -test.timeout=%s -test.run=%s 2>&1`, node.WorkDir, guest.Quote(tests), rowTimeout, guest.Quote(r.pattern))
	return fmt.Sprintf(`trap 'systemctl stop kubepods.slice 2>/dev/null || true' EXIT
cd %s/test/integration
export CPUTUNE_NODE=%s CPUTUNE_TOOLS=%s CI=%s %s=true
unshare --mount --net sh -ec %s`,
		guest.Quote(top), guest.Quote(r.kind), guest.Quote(strings.Join(r.tools, ":")), guest.Quote(os.Getenv("CI")),
		node.EmulatedEnv, guest.Quote(inner))
}
