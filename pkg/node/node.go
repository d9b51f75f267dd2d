// Package node holds a node's pods and their originals, and keeps their cgroups
// at what the strategy wants.
//
// Every event ends the same way, in reconcile: work out what one pod should
// have (aim.go, which does no I/O), record it, and write what differs.
package node

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/cpuset"
	"github.com/cputune/cputune/pkg/kube"
	"github.com/cputune/cputune/pkg/placement"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/topology"
)

// Watcher watches cgroup files. The node's Written is told of writes to them.
type Watcher interface {
	Add(name string) error
	Remove(name string)
}

// Config is what a node works with.
type Config struct {
	Cgroups *cgroup.Tree
	Records *record.Store
	Watcher Watcher // nil for a node that only restores or looks
	Log     *zap.Logger
	Kube    *kube.Client // nil without credentials
	// Survey reads the machine anew, at each reload and Synchronize.
	Survey func() (Machine, error)
	// Load reads how busy each CPU is.
	Load func() (topology.Load, error)
}

// Machine is what can change under a node without an event.
type Machine struct {
	Topology *topology.Topology
	// KubeletPolicy is the CPU manager's policy, if the kubelet's state can be read.
	KubeletPolicy string
}

// Runtime is the container runtime at the other end of NRI.
type Runtime struct{ Name, Version string }

// forgetful reports whether the runtime keeps updates in memory only, and so
// comes back from a restart with each container's spec as it was created.
func (r Runtime) forgetful() bool { return r.Name == "cri-o" }

// Node is the state of one node. Its methods may be called from any goroutine.
// Those that go over all pods give up the lock after each, unless containers
// must move together, for an exclusive one or with the node's load.
type Node struct {
	Config

	mu          sync.Mutex
	machine     Machine
	kernelBurst bool
	runtime     Runtime
	strategy    *strategy.Strategy
	policy      *strategy.Policy // in force: it sets nothing while disabled
	policyCause cause            // what brought it
	disabled    bool
	synced      bool // pods are as the runtime has them, and not just as recorded
	connected   bool
	closed      bool // nothing follows the load any more
	imagined    bool // a shadow: see propose.go

	pods       map[string]*pod
	containers map[string]*container
	sandboxes  map[string]*pod // by ID
	watched    map[string]*pod // by file

	layout      placement.Result
	placing     bool        // some container is placed
	static      bool        // the kubelet's static policy is on
	podsCgroup  cgroup.Path // kubepods, once a pod has shown where that is
	allowedCPUs cpuset.Set
	allowedMems cpuset.Set

	busy      busyState
	batch     batchState
	rebalance rebalanceState

	timer    *time.Timer
	podsDue  time.Time // when a pod or a bank next needs a look
	wakeAt   time.Time
	epoch    time.Time
	counters report.Counters
}

// New returns a node with the recorded pods, and no strategy.
func New(config Config) (*Node, error) {
	n := blank(config)
	var err error
	if n.machine, err = config.Survey(); err != nil {
		return nil, err
	}
	n.kernelBurst = n.Cgroups.KernelBurst()
	n.allowedCPUs, n.allowedMems = n.Cgroups.Allowed(cgroup.Root)
	pods, err := n.Records.Load()
	if err != nil {
		n.Log.Warn("unreadable records of originals; using the copies on the pods' cgroups", zap.Error(err))
	}
	for _, p := range pods {
		n.addPod(p)
	}
	for id, bank := range n.Records.LoadBanks() {
		if c := n.containers[id]; c != nil && c.Bank != nil && bank != nil && bank.Last.At.After(c.Bank.Last.At) {
			c.Bank = bank
		}
	}
	return n, nil
}

func blank(config Config) *Node {
	none := new(strategy.Policy)
	return &Node{
		Config:   config,
		strategy: &strategy.Strategy{Enforced: none}, policy: none,
		pods: map[string]*pod{}, containers: map[string]*container{},
		sandboxes: map[string]*pod{}, watched: map[string]*pod{},
		epoch: time.Now(),
		counters: report.Counters{
			Writes: map[strategy.Field]uint64{}, Conflicts: map[strategy.Field]uint64{}, Skips: map[string]uint64{},
		},
	}
}

// SetStrategy puts a strategy in force, or with disabled the originals, and
// returns when the kernel holds the result. A nil strategy keeps the last one.
func (n *Node) SetStrategy(s *strategy.Strategy, disabled bool) {
	why := causeReload
	n.locked(func() {
		if s != nil {
			n.strategy = s
		}
		if n.policy = n.strategy.Enforced; disabled {
			n.policy, why = new(strategy.Policy), causeDisable
		} else if n.disabled {
			why = causeEnable
		}
		n.disabled, n.policyCause = disabled, why
		if n.policy.Node.BusyAbove == 0 {
			n.busy = busyState{} // a policy that sets nothing has no threshold to sample against
		}
	})
	n.applyAll(why)
}

// Adopt applies the strategy to what Synchronize brought. That takes too long
// for the runtime to wait for.
func (n *Node) Adopt() {
	n.applyAll(causeSynchronize)
	n.locked(n.Records.Sweep)
}

func (n *Node) applyAll(why cause) {
	machine, err := n.Survey()
	if err != nil {
		n.Log.Warn("cannot read the CPU topology; keeping the last", zap.Error(err))
	}
	n.eachPod(n.match)
	n.locked(func() {
		if err == nil {
			n.machine = machine
		}
		n.Cgroups.ForgetAll()
		n.place(true)
	})
	n.eachPod(func(p *pod) {
		p.forgive()
		n.reconcile(p, why)
	})
}

// SetConnected says whether the runtime is there.
func (n *Node) SetConnected(connected bool) {
	n.locked(func() { n.connected = connected })
}

// Close puts load-aware values back to their static ones, since nothing will
// follow the load any more.
func (n *Node) Close() {
	n.locked(func() {
		n.closed = true
		if n.timer != nil {
			n.timer.Stop()
		}
		n.settleAll(time.Now())
	})
	n.eachPod(func(p *pod) { n.reconcile(p, causeShutdown) })
}

func (n *Node) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

// eachPod lets the runtime's events in between one pod and the next.
func (n *Node) eachPod(do func(*pod)) {
	var pods []*pod
	n.locked(func() { pods = slices.Collect(maps.Values(n.pods)) })
	n.each(pods, do)
}

func (n *Node) each(pods []*pod, do func(*pod)) {
	for _, p := range pods {
		n.locked(func() {
			if n.pods[p.Key] == p {
				do(p)
			}
		})
		runtime.Gosched() // or this goroutine wins the lock again
	}
}
