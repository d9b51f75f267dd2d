package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A node is a chain of four runs of one program, told apart by stageEnv:
//
//	caller  builds the tools, and holds a pipe open for as long as it lives
//	keeper  makes the node's cgroups; ends the node when that pipe closes, and removes them
//	init    PID 1 of the node's namespaces, so that all in them die with it
//	inside  does the work
const (
	stageEnv  = "CPUTUNE_NODE_STAGE"
	cgroupEnv = "CPUTUNE_NODE_CGROUP"
)

// isolate returns only inside the node, or with an error.
func isolate(o Options) error {
	var status int
	var err error
	switch os.Getenv(stageEnv) {
	case "inside":
		return os.Unsetenv(stageEnv)
	case "init":
		status, err = runInit()
	case "keeper":
		status, err = runKeeper()
	default:
		if err := useTools(o); err != nil || o.Disposable {
			return err
		}
		status, err = runCaller()
	}
	if err == nil {
		os.Exit(status)
	}
	return err
}

func useTools(o Options) error {
	dirs, err := Tools(o)
	if err != nil {
		return err
	}
	list := strings.Join(dirs, string(filepath.ListSeparator))
	return errors.Join(os.Setenv(toolsEnv, list), os.Setenv("PATH", list+":"+os.Getenv("PATH")))
}

func nextStage(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args, cmd.Env = os.Args, append(os.Environ(), stageEnv+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func endSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	return signals
}

func runCaller() (int, error) {
	keeper := nextStage("keeper")
	// Its own session keeps a signal to our process group from it.
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := keeper.StdinPipe()
	if err != nil {
		return 0, err
	}
	signals := endSignals()
	go func() {
		<-signals
		_ = alive.Close()
	}()
	return exitStatus(keeper.Run())
}

func runKeeper() (status int, err error) {
	signals := endSignals()
	tree, err := makeCgroupTree()
	defer func() { err = errors.Join(err, tree.remove()) }()
	if err != nil {
		return 0, err
	}
	first := nextStage("init")
	first.Env = append(first.Env, cgroupEnv+"="+tree.name)
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	// It inherits the caller's pipe too, in case we are killed with the caller.
	first.Stdin = os.Stdin
	if err := first.Start(); err != nil {
		return 0, fmt.Errorf("making the node's namespaces: %w", err)
	}
	go func() {
		<-signals
		_ = first.Process.Kill()
	}()
	return exitStatus(first.Wait())
}

func runInit() (int, error) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(128 + int(unix.SIGINT))
	}()
	// A cgroup namespace is unshared for one thread and its children.
	runtime.LockOSThread()
	if err := furnish(os.Getenv(cgroupEnv)); err != nil {
		return 0, fmt.Errorf("setting up the node: %w", err)
	}
	inside := nextStage("inside")
	if err := inside.Start(); err != nil {
		return 0, err
	}
	// Shims daemonize, and so become our children.
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == inside.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

// furnish gives the node its own cgroup root, /proc and state folders.
func furnish(cgroup string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := enterCgroupTree(cgroup); err != nil {
		return err
	}
	err := errors.Join(mount("proc", "/proc", ""), unix.Sethostname([]byte(Name)))
	// Empty hugepages: CRI-O and the kubelet then need no hugetlb controller.
	for _, dir := range []string{"/run", "/var/log", "/var/lib", "/sys/kernel/mm/hugepages"} {
		if _, missing := os.Stat(dir); missing == nil {
			err = errors.Join(err, mount("tmpfs", dir, "mode=755"))
		}
	}
	if err != nil {
		return err
	}
	// Runtimes want shared mounts. After MS_PRIVATE they have no peer outside.
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

func mount(kind, dir, options string) error {
	if err := unix.Mount(kind, dir, kind, 0, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", kind, dir, err)
	}
	return nil
}

func exitStatus(err error) (int, error) {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

// raiseLoopback brings lo up, and gives it Address: the kubelet and the API
// server refuse a loopback address.
func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, _ := unix.NewIfreq("lo") // fails only for a long name
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	alias, _ := unix.NewIfreq("lo:node")
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo),
		alias.SetInet4Addr(net.ParseIP(Address).To4()),
		unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
	)
}
