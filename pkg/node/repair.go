package node

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/record"
	"github.com/cputune/cputune/pkg/strategy"
)

// So many repairs of one value within the window are a conflict, and repairs of
// its pod pause.
const (
	conflictRepairs = 5
	conflictWindow  = 10 * time.Second
	conflictPause   = time.Minute
)

// repairs is a pod's history with other writers.
type repairs struct {
	recent      []repair
	conflict    []strategy.Note
	pausedUntil time.Time
}

type repair struct {
	at    time.Time
	path  cgroup.Path
	field cgroup.Fields
}

// Written repairs the pods whose cgroup files were written to. Our own writes
// come here too, and find nothing to do.
func (n *Node) Written(files []string) {
	var pods []*pod
	n.locked(func() {
		for _, name := range files {
			if p := n.watched[name]; p != nil && !slices.Contains(pods, p) {
				pods = append(pods, p)
			}
		}
	})
	n.each(pods, n.repair)
}

// WritesLost repairs every pod, when it is not known which were written to.
func (n *Node) WritesLost() { n.eachPod(n.repair) }

func (n *Node) repair(p *pod) {
	switch {
	case n.closed, p.followUp != nil:
	case p.repairs.pausedUntil.IsZero():
		n.reconcile(p, causeRepair)
	default:
		n.observe(p)
	}
}

// forgive starts the pod's history afresh, when its values change anyway.
func (p *pod) forgive() { p.repairs, p.retries = repairs{}, 0 }

// countWrites counts the writes to one cgroup, and notices a conflict.
func (n *Node) countWrites(p *pod, g cgroup.Target, why cause) {
	for field := range g.After.Differs(g.Before).Each {
		n.counters.Writes[fieldName(field)]++
		if why != causeRepair || p.resize.active || p.some((*container).pending) {
			continue
		}
		n.counters.Repairs++
		r, now, count := &p.repairs, time.Now(), 0
		r.recent = slices.DeleteFunc(r.recent, func(old repair) bool { return now.Sub(old.at) > conflictWindow })
		r.recent = append(r.recent, repair{now, g.Path, field})
		for _, old := range r.recent {
			if old.path == g.Path && old.field == field {
				count++
			}
		}
		if count >= conflictRepairs {
			n.counters.Conflicts[fieldName(field)]++
			r.pausedUntil = now.Add(conflictPause)
			r.conflict = append(r.conflict, strategy.Note{Field: fieldName(field), Reason: reasonConflict, Text: fmt.Sprintf(
				"conflict: another program keeps writing %s to %s; repairs pause until %s",
				g.Before.Text(field), g.Path, r.pausedUntil.Format(time.TimeOnly))})
		}
	}
}

// filesOf returns the files to watch: those of the fields that are still ours.
func (n *Node) filesOf(p *pod) (files []string) {
	add := func(path cgroup.Path, fields cgroup.Fields) {
		if fields.Has(cgroup.Burst) {
			fields |= cgroup.Quota // it caps the burst
		}
		files = append(files, n.Cgroups.FilesOf(path, fields)...)
	}
	add(p.Cgroup, p.Owned)
	for c := range p.live {
		if fields := c.Owned | c.marks(); fields != 0 && c.State == record.Running {
			for _, path := range n.levelsOf(c) {
				add(path, fields)
			}
		}
	}
	return files
}

func (n *Node) watch(p *pod) {
	if n.Watcher == nil {
		return
	}
	files := n.filesOf(p)
	for _, name := range p.watches {
		if !slices.Contains(files, name) {
			n.Watcher.Remove(name)
			delete(n.watched, name)
		}
	}
	for _, name := range files {
		if n.watched[name] != nil {
			continue
		}
		n.watched[name] = p
		if err := n.Watcher.Add(name); err != nil && !isGone(err) {
			n.counters.Skips[reasonUnwatched]++
			n.Log.Warn("other programs' writes will go unnoticed; raise fs.inotify.max_user_watches",
				zap.String("file", name), zap.Error(err))
		}
	}
	p.watches = files
}
