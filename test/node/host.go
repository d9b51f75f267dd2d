package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Facts of every node. The paths are the node's own.
const (
	Name      = "test-node"
	Address   = "192.0.2.1"
	WorkDir   = "/run/test-node" // configuration, logs and the runtime's storage
	NRISocket = "/var/run/nri/nri.sock"
	// NRIPluginDir is where the runtime looks for plugins to launch.
	NRIPluginDir = WorkDir + "/nri/plugins"
	// Image holds the program of test/workload. It is the pause image too.
	Image = "localhost/workload:test"
)

// Patience bounds every wait. It allows for an emulated, busy machine.
const Patience = 60 * time.Second

// EmulatedEnv is set on a machine whose CPU is emulated.
const EmulatedEnv = "CPUTUNE_EMULATED"

// ErrNotRoot is why a node cannot start for an ordinary user.
var ErrNotRoot = errors.New("a real node needs root")

// containerRuntime is containerd or CRI-O.
type containerRuntime interface {
	// configure writes the configuration, with the handlers "kata" and "runsc"
	// beside the default one, and returns its path.
	configure() (string, error)
	command() []string
	socket() string
	importImage(ociArchive string) error
}

// podDriver is the kubelet, or what stands in for it.
type podDriver interface {
	run(p *Pod) error
	// resize and restart return when the work is done.
	resize(c *Container) error
	restart(c *Container) error
	debug(c *Container) error
	remove(p *Pod) error
}

// Host is a running node.
type Host struct {
	Options
	CRI           cri.RuntimeServiceClient
	RuntimeSocket string
	RuntimeConfig string // may be edited before RestartRuntime

	runtime containerRuntime
	daemon  *Process
	pods    podDriver
	cluster *cluster // nil without a kubelet
}

// Enter starts a node. Call it first in main: it runs the program again inside
// the node and returns there, while the first run waits and exits with its status.
func Enter(o Options) (*Host, error) {
	if os.Geteuid() != 0 {
		return nil, ErrNotRoot
	}
	if err := isolate(o); err != nil {
		return nil, err
	}
	h := &Host{Options: o}
	if err := h.start(); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Host) start() (err error) {
	if err := errors.Join(raiseLoopback(), os.MkdirAll(NRIPluginDir, 0o755)); err != nil {
		return err
	}
	h.runtime = containerd{h.Options}
	if h.Runtime == CRIO {
		if h.runtime, err = newCRIO(h.Options); err != nil {
			return err
		}
	}
	h.RuntimeSocket = h.runtime.socket()
	if h.RuntimeConfig, err = h.runtime.configure(); err != nil {
		return err
	}
	if h.CRI, err = dialCRI(h.RuntimeSocket); err != nil {
		return err
	}
	if err := errors.Join(h.startRuntime(), h.importWorkload()); err != nil {
		return err
	}
	if !h.Kubelet {
		h.pods, err = newStandIn(h)
		return err
	}
	h.cluster = &cluster{host: h}
	h.pods = h.cluster
	return h.cluster.start()
}

// dialCRI returns a client whose every call gives up after Patience.
func dialCRI(socket string) (cri.RuntimeServiceClient, error) {
	const redial = 20 * time.Millisecond
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: redial, Multiplier: 1, MaxDelay: redial},
			MinConnectTimeout: Patience,
		}),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
			conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			ctx, cancel := context.WithTimeout(ctx, Patience)
			defer cancel()
			if err := invoke(ctx, method, request, reply, conn, options...); err != nil {
				return fmt.Errorf("%s: %w", filepath.Base(method), err)
			}
			return nil
		}))
	return cri.NewRuntimeServiceClient(conn), err
}

func (h *Host) startRuntime() (err error) {
	if h.daemon, err = Spawn(logFile("runtime"), h.runtime.command()...); err != nil {
		return err
	}
	return h.daemon.await(func() error {
		_, err := h.CRI.Status(context.Background(), &cri.StatusRequest{})
		return err
	})
}

func (h *Host) importWorkload() error {
	program, err := exec.LookPath("workload")
	if err != nil {
		return err
	}
	archive := filepath.Join(WorkDir, "workload.tar")
	if err := WriteImage(archive, Image, program); err != nil {
		return err
	}
	return h.runtime.importImage(archive)
}

// Close ends the node's daemons.
func (h *Host) Close() {
	if h.cluster != nil {
		h.cluster.stop()
	}
	h.daemon.Kill()
}

func logFile(name string) string { return filepath.Join(WorkDir, name+".log") }
