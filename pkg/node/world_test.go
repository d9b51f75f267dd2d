package node

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"
	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cgroup/cgrouptest"
	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
)

// world plays the kubelet and the runtime around a node, on the model kernel.
// Its tests run in a synctest bubble, so sleeping takes no time.
type world struct {
	t        *testing.T
	kernel   *cgrouptest.Kernel
	files    cgroup.Files // the kernel, as the daemon sees it
	crun     bool         // under systemd, with its extra level
	runDir   string
	strategy string
	node     *Node // nil while the daemon is down
	watches  map[string]bool
	pods     []*fakePod
	serial   int
	story    []string
}

type fakePod struct {
	name       string
	cgroup     cgroup.Path
	containers []*fakeContainer
}

type fakeContainer struct {
	pod      *fakePod
	name, id string // no ID while it is stopped
	millis   int64  // its limit, or 0
	spec     record.Spec
	running  bool
}

const testCPUs = 8

func newWorld(t *testing.T, version int, crun bool, text string) *world {
	all, _ := cpuset.Parse(fmt.Sprint("0-", testCPUs-1))
	w := &world{t: t, kernel: cgrouptest.New(version, all), crun: crun, runDir: t.TempDir(), strategy: text}
	w.files = w.kernel
	t.Cleanup(w.crash)
	return w
}

func (w *world) say(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\ncgroup v%d, crun %v, after:\n  %s", fmt.Sprintf(format, args...), w.kernel.Version, w.crun, strings.Join(w.story, "\n  "))
}

func (w *world) must(what string, err error) {
	w.t.Helper()
	if err != nil {
		w.fail("%s: %v", what, err)
	}
}

func (w *world) Add(name string) error { w.watches[name] = true; return nil }
func (w *world) Remove(name string)    { delete(w.watches, name) }

func (w *world) compile() *strategy.Strategy {
	s, err := strategy.Compile([]strategy.File{{Path: "strategy.yaml", Content: []byte("version: 1\n" + w.strategy)}}, strategy.NodeIdentity{Name: "node"})
	w.must("compile", err)
	return s
}

// loadNode is a daemon's start, as far as it gets without a strategy or a runtime.
func (w *world) loadNode() {
	sys := w.t.TempDir()
	w.must("sysfs", os.MkdirAll(sys+"/devices/system/cpu", 0o700))
	w.must("sysfs", os.WriteFile(sys+"/devices/system/cpu/online", []byte(w.kernel.CPUs.String()), 0o600))
	machine, err := topology.Read(os.DirFS(sys))
	w.must("topology", err)
	tree, err := cgroup.Detect(w.files)
	w.must("detect", err)
	w.watches = map[string]bool{}
	w.node, err = New(Config{Cgroups: tree, Records: record.Open(w.runDir, tree), Watcher: w, Log: zap.NewNop(),
		Survey: func() (Machine, error) { return Machine{Topology: machine}, nil }})
	w.must("new", err)
}

func (w *world) startDaemon() {
	w.say("daemon starts")
	w.loadNode()
	w.node.SetStrategy(w.compile(), false)
	var sandboxes []*api.PodSandbox
	for _, p := range w.pods {
		sandboxes = append(sandboxes, p.api())
	}
	w.node.Synchronize(Runtime{Name: "containerd"}, sandboxes, w.listed())
	w.node.Adopt()
}

func (w *world) listed() (list []*api.Container) {
	for _, c := range w.containers() {
		if c.id != "" {
			list = append(list, w.api(c))
		}
	}
	return list
}

func (w *world) containers() (all []*fakeContainer) {
	for _, p := range w.pods {
		all = append(all, p.containers...)
	}
	return all
}

// crash ends the daemon with no chance to clean up.
func (w *world) crash() {
	if w.node != nil {
		w.say("daemon is killed")
		w.node.locked(func() { w.node.closed = true })
		w.node = nil
	}
}

func (w *world) reload(text string) {
	w.say("strategy: %q", text)
	if w.strategy = text; w.node != nil {
		w.node.SetStrategy(w.compile(), false)
	}
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *fakePod) api() *api.PodSandbox {
	return &api.PodSandbox{Id: "sandbox-" + p.name, Uid: p.name, Name: p.name, Namespace: "shop",
		Linux: &api.LinuxPodSandbox{CgroupParent: string(p.cgroup)}}
}

func (w *world) podPath(p *fakePod) cgroup.Path {
	if w.crun {
		return cgroup.Path("/k.slice/k-burstable.slice/k-burstable-pod" + p.name + ".slice")
	}
	return cgroup.Path("/k/burstable/pod" + p.name)
}

func (w *world) levels(c *fakeContainer) []cgroup.Path {
	if w.crun {
		scope := w.podPath(c.pod) + cgroup.Path("/cri-"+c.id+".scope")
		return []cgroup.Path{scope, scope + "/container"}
	}
	return []cgroup.Path{w.podPath(c.pod) + cgroup.Path("/"+c.id)}
}

func (w *world) group(c *fakeContainer) *cgrouptest.Group { return w.kernel.Groups[w.levels(c)[0]] }

func limit(millis int64) cgroup.Bandwidth {
	if millis == 0 {
		return cgroup.None()
	}
	return cgroup.Bandwidth{Quota: millis * 100, Period: cgroup.DefaultPeriod}
}

func (p *fakePod) limit() cgroup.Bandwidth {
	var sum int64
	for _, c := range p.containers {
		if sum += c.millis; c.millis == 0 {
			return cgroup.None()
		}
	}
	return limit(sum)
}

func (c *fakeContainer) request() *api.LinuxResources {
	r := resourcesOf(cgroup.Values{Bandwidth: limit(c.millis)}, cgroup.Quota)
	r.Cpu.Shares = api.UInt64(uint64(max(c.millis*1024/1000, 2)))
	return r
}

func (w *world) api(c *fakeContainer) *api.Container {
	fields := cgroup.Quota | cgroup.Burst | cgroup.CPUs | cgroup.Mems
	if c.spec.Burst == 0 {
		fields &^= cgroup.Burst
	}
	r := resourcesOf(c.spec.Values, fields)
	r.Cpu.Shares = api.UInt64(c.spec.Shares)
	ctr := &api.Container{Id: c.id, Name: c.name, PodSandboxId: c.pod.api().Id, State: api.ContainerState_CONTAINER_CREATED,
		Linux: &api.LinuxContainer{CgroupsPath: string(w.levels(c)[0]), Resources: r}}
	if c.running {
		ctr.State = api.ContainerState_CONTAINER_RUNNING
	}
	return ctr
}

// addPod makes a pod's cgroup, with one container for each limit.
func (w *world) addPod(millis ...int64) *fakePod {
	p := &fakePod{name: fmt.Sprint("p", len(w.pods))}
	w.say("pod %s: %v", p.name, millis)
	for i, m := range millis {
		p.containers = append(p.containers, &fakeContainer{pod: p, name: fmt.Sprint("c", i), millis: m})
	}
	w.pods, p.cgroup = append(w.pods, p), w.podPath(p)
	w.kernel.Make(w.podPath(p))
	w.kernel.Groups[w.podPath(p)].Bandwidth = p.limit()
	return p
}

// runPod adds a pod and starts its containers.
func (w *world) runPod(millis ...int64) *fakePod {
	p := w.addPod(millis...)
	for _, c := range p.containers {
		w.create(c)
		w.start(c)
	}
	return p
}

func (w *world) create(c *fakeContainer) {
	w.say("create %s/%s", c.pod.name, c.name)
	w.serial++
	c.id, c.spec = fmt.Sprint("id", w.serial), specOf(c.request())
	if w.node != nil {
		c.spec = overlay(c.spec, w.node.Create(c.pod.api(), w.api(c)).GetLinux().GetResources())
	}
}

// writeSpec writes as the OCI runtimes do: quota, and only then burst.
func (w *world) writeSpec(c *fakeContainer, spec record.Spec) error {
	if w.kernel.Version == 1 && spec.Burst != 0 {
		return fmt.Errorf("a unified key on cgroup v1")
	}
	for _, p := range w.levels(c) {
		if err := w.kernel.Set(p, func(v *cgroup.Values) {
			if v.Bandwidth = spec.Bandwidth; !spec.CPUs.Empty() {
				v.CPUs = spec.CPUs
			}
		}); err != nil {
			return err
		}
	}
	if spec.Burst == 0 && c.spec.Burst == 0 {
		return nil
	}
	return w.kernel.Set(w.levels(c)[len(w.levels(c))-1], func(v *cgroup.Values) { v.Burst = spec.Burst })
}

func (w *world) start(c *fakeContainer) {
	w.say("start %s/%s", c.pod.name, c.name)
	for _, p := range w.levels(c) {
		w.kernel.Make(p)
	}
	w.must("the container does not start", w.writeSpec(c, c.spec))
	if w.node != nil {
		w.node.Start(c.pod.api(), w.api(c))
	}
	c.running = true
}

func (w *world) stop(c *fakeContainer) {
	w.say("stop %s/%s", c.pod.name, c.name)
	for _, p := range w.levels(c) {
		delete(w.kernel.Groups, p)
	}
	if w.node != nil {
		w.node.Stop(c.id)
	}
	c.id, c.running = "", false
}

// notify delivers the inotify events of a write to a cgroup's quota.
func (w *world) notify(p cgroup.Path) {
	if w.node != nil {
		w.node.Written(slices.DeleteFunc(w.node.Cgroups.FilesOf(p, cgroup.Quota), func(name string) bool { return !w.watches[name] }))
	}
}

func (w *world) update(c *fakeContainer, request *api.LinuxResources) error {
	spec := overlay(c.spec, request)
	if w.node != nil {
		for _, u := range w.node.Update(c.pod.api(), w.api(c), request) {
			spec = overlay(spec, u.GetLinux().GetResources())
		}
	}
	if err := w.writeSpec(c, spec); err != nil {
		return err
	}
	c.spec = spec
	w.notify(w.levels(c)[0])
	if w.node != nil {
		w.node.Updated(c.pod.api(), w.api(c))
	}
	return nil
}

// resize goes in the kubelet's order: the pod first if it grows past what its
// cgroup holds, and last if it shrinks.
func (w *world) resize(c *fakeContainer, millis int64) error {
	w.say("resize %s/%s to %d", c.pod.name, c.name, millis)
	known, grows := c.pod.limit(), millis > c.millis
	c.millis = millis
	path := w.podPath(c.pod)
	held, want := w.kernel.Groups[path].Quota, c.pod.limit()
	writePod := func() error {
		defer w.notify(path)
		return w.kernel.Set(path, func(v *cgroup.Values) { v.Bandwidth = want })
	}
	// Under systemd, setting the pod's weight writes the quota that systemd knows.
	setWeight := func() {
		if w.crun {
			_ = w.kernel.Set(path, func(v *cgroup.Values) { v.Bandwidth = known })
			w.notify(path)
			w.wait(300 * time.Millisecond)
		}
	}
	if want.Limited() && want.Quota > held {
		if err := writePod(); err != nil {
			return err
		}
		known = want
	}
	if grows {
		setWeight()
	}
	if err := w.update(c, c.request()); err != nil {
		return err
	}
	if !grows {
		setWeight()
	}
	if want.Limited() && want.Quota < held {
		return writePod()
	}
	return nil
}

// daemonReload puts back what systemd knows, which is the specs. It ignores refusals.
func (w *world) daemonReload() {
	w.say("systemd reloads")
	set := func(p cgroup.Path, b cgroup.Bandwidth) {
		_ = w.kernel.Set(p, func(v *cgroup.Values) { v.Bandwidth = b })
		w.notify(p)
	}
	for _, p := range w.pods {
		if !slices.ContainsFunc(p.containers, func(c *fakeContainer) bool { return c.id != "" && !c.running }) {
			set(w.podPath(p), p.limit())
		}
		for _, c := range p.containers {
			if c.running {
				set(w.levels(c)[0], c.spec.Bandwidth)
			}
		}
	}
}

// disable does what the command does.
func (w *world) disable() {
	w.say("disable")
	w.node.SetStrategy(nil, true)
	for range 2 {
		for _, u := range w.node.Unmark(w.listed()) {
			c := w.containers()[slices.IndexFunc(w.containers(), func(c *fakeContainer) bool { return c.id == u.ContainerId })]
			spec := overlay(c.spec, u.GetLinux().GetResources())
			w.must("the runtime refuses to restore", w.writeSpec(c, spec))
			c.spec = spec
		}
	}
	w.node.Adopt()
}

// held returns what the kernel holds, by names that do not depend on IDs.
func (w *world) held() map[string]string {
	held := map[string]string{}
	text := func(p cgroup.Path) string {
		v := w.kernel.Groups[p].Values
		return fmt.Sprintf("quota %s burst %d cpus %s", v.Text(cgroup.Quota), v.Burst, v.CPUs)
	}
	for _, p := range w.pods {
		held[p.name] = text(w.podPath(p))
		for _, c := range p.containers {
			for i, path := range w.levels(c) {
				if c.running {
					held[fmt.Sprint(p.name, "/", c.name, strings.Repeat("/leaf", i))] = text(path)
				}
			}
		}
	}
	return held
}
