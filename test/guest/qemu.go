package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The emulated CPU has nothing to mitigate, and a busy host makes the timer check and the watchdogs misfire.
const kernelArgs = "root=/dev/vda rw console=ttyS0 quiet panic=0 mitigations=off no_timer_check nowatchdog " +
	"tsc=reliable fsck.mode=skip apparmor=0 audit=0 cryptomgr.notests init_on_alloc=0 systemd.default_timeout_start_sec=300"

type qemu struct {
	cmd     *exec.Cmd
	console console
	exited  chan struct{}
}

func startQEMU(program, image, socket string, shares []string) (*qemu, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	port, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer port.Close()

	escape := strings.NewReplacer(",", ",,").Replace
	args := []string{
		"-nodefaults", "-display", "none", "-nic", "none", "-serial", "stdio",
		"-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "4,sockets=2,cores=1,threads=2", "-m", "4G",
		"-object", "memory-backend-ram,id=m0,size=2G", "-numa", "node,nodeid=0,cpus=0-1,memdev=m0",
		"-object", "memory-backend-ram,id=m1,size=2G", "-numa", "node,nodeid=1,cpus=2-3,memdev=m1",
		"-kernel", filepath.Join(image, "kernel"), "-initrd", filepath.Join(image, "initrd"), "-append", kernelArgs,
		// snapshot=on sends writes to an overlay that QEMU has already unlinked.
		"-drive", "if=virtio,format=raw,snapshot=on,file=" + escape(filepath.Join(image, "disk")),
		"-device", "virtio-rng-pci",
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=ssh,name=ssh",
		"-chardev", "socket,id=ssh,fd=3,server=on,wait=off",
	}
	for i, share := range shares {
		args = append(args, "-virtfs",
			fmt.Sprintf("local,mount_tag=share%d,security_model=none,readonly=on,multidevs=remap,path=%s", i, escape(share)))
	}

	q := &qemu{cmd: exec.Command(program, args...), exited: make(chan struct{})}
	q.cmd.Stdout, q.cmd.Stderr = &q.console, &q.console
	q.cmd.ExtraFiles = []*os.File{port}
	q.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The death signal comes when the starting thread ends, so that thread must last.
		runtime.LockOSThread()
		defer close(q.exited)
		err := q.cmd.Start()
		started <- err
		if err == nil {
			fmt.Fprintln(&q.console, "QEMU ended:", q.cmd.Wait())
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start QEMU: %w", err)
	}
	return q, nil
}

func (q *qemu) kill() {
	_ = q.cmd.Process.Kill() // fails only if it has ended
	<-q.exited
}

// explain adds the console, which is where a kernel panic or QEMU's complaint is.
func (q *qemu) explain(err error) error {
	return fmt.Errorf("lost the guest: %w\nits console:\n%s", err, q.console.String())
}

func (q *qemu) awaitConsole(ctx context.Context, text string) error {
	for !strings.Contains(q.console.String(), text) {
		select {
		case <-ctx.Done():
			return q.explain(fmt.Errorf("waiting for %q: %w", text, ctx.Err()))
		case <-q.exited:
			return q.explain(errors.New("QEMU ended"))
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// console collects the output of the guest's serial console and of QEMU.
type console struct {
	mu   sync.Mutex
	text strings.Builder
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *console) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

func (c *console) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.Reset()
}
