package node

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cputune/cputune/pkg/cgroup"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/strategy"
)

// cause is what led to a change.
type cause string

const (
	causeCreate      cause = "create"
	causeStart       cause = "start"
	causeUpdate      cause = "update"
	causeStop        cause = "stop"
	causeSynchronize cause = "synchronize"
	causeReload      cause = "reload"
	causeDisable     cause = "disable"
	causeEnable      cause = "enable"
	causeShutdown    cause = "shutdown"
	causeRepair      cause = "repair"
	causeRetry       cause = "retry"
	causePlacement   cause = "placement"
	causeCredit      cause = "credit"
	causeBusy        cause = "busy"
)

// The reasons of the node's own notes.
const (
	reasonNoCgroup   = "no_cgroup"
	reasonSandboxed  = "sandboxed_runtime"
	reasonLegacyGPU  = "legacy_gpu"
	reasonPinned     = "kubelet_pinned"
	reasonOutsidePod = "cpus_outside_pod"
	reasonPodBound   = "pod_bound"
	reasonRefused    = "write_refused"
	reasonConflict   = "conflict"
	reasonUnrecorded = "unrecorded"
	reasonUnwatched  = "unwatched"
)

// keptChanges is how many of a pod's changes `explain` shows.
const keptChanges = 12

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func fieldName(field cgroup.Fields) strategy.Field {
	switch field {
	case cgroup.Quota:
		return strategy.FieldQuota
	case cgroup.Burst:
		return strategy.FieldBurst
	case cgroup.CPUs:
		return strategy.FieldCpuset
	}
	return "mems"
}

// ruleOf names the rule behind a field, or none if it is back at its original.
func (c *container) ruleOf(field cgroup.Fields) string {
	if !c.sets.Has(field) {
		return ""
	}
	behind := []strategy.Field{strategy.FieldCpuset, strategy.FieldBatch}
	switch field {
	case cgroup.Quota:
		behind = []strategy.Field{strategy.FieldElastic, strategy.FieldQuota, strategy.FieldPeriod,
			strategy.FieldNormalization, strategy.FieldBatch, strategy.FieldCpuset}
	case cgroup.Burst:
		behind = []strategy.Field{strategy.FieldBurst}
	}
	for _, name := range behind {
		for _, source := range c.settings.Sources {
			if source.Field == name {
				return source.Rule
			}
		}
	}
	return "node"
}

// logChanges logs each field that has changed, of a container or, for nil, of the
// pod. During a start the lines wait for the follow-up.
func (n *Node) logChanges(p *pod, c *container, before, after cgroup.Values, why cause) {
	for field := range after.Differs(before).Each {
		change := report.Change{
			Time: time.Now(), Field: fieldName(field), Old: before.Text(field), New: after.Text(field), Cause: string(why),
		}
		if c != nil {
			change.Container, change.Rule = c.Name, c.ruleOf(field)
		}
		if len(p.changes) == keptChanges {
			p.changes = slices.Delete(p.changes, 0, 1)
		}
		p.changes, p.unlogged = append(p.changes, change), append(p.unlogged, change)
	}
	if p.followUp == nil {
		n.flushChanges(p)
	}
}

func (n *Node) flushChanges(p *pod) {
	for _, change := range p.unlogged {
		if line := n.Log.Check(zap.InfoLevel, "changed"); line != nil {
			line.Time = change.Time
			line.Write(zap.String("pod", p.fullName()), zap.String("container", change.Container),
				zap.String("field", string(change.Field)), zap.String("old", change.Old), zap.String("new", change.New),
				zap.String("rule", change.Rule), zap.String("cause", change.Cause))
		}
	}
	p.unlogged = nil
}

func (p *pod) allNotes() []strategy.Note {
	notes := slices.Concat(p.trouble, p.repairs.conflict)
	if p.unrecorded != nil {
		notes = append(notes, strategy.Note{Reason: reasonUnrecorded,
			Text: "left as it is, since its originals cannot be recorded: " + p.unrecorded.Error()})
	}
	return notes
}

func (c *container) allNotes() []strategy.Note {
	notes := slices.Concat(c.notes, c.trouble)
	if c.legacyGPU && c.sets != 0 {
		notes = append(notes, strategy.Note{Reason: reasonLegacyGPU,
			Text: "set in the cgroup only, not in the spec: a runtime update would take its GPU away"})
	}
	return notes
}

// tell logs and counts each note when it first appears.
func (n *Node) tell(p *pod) {
	tell := func(at *level, name string, notes []strategy.Note) {
		for _, note := range notes {
			if !slices.ContainsFunc(at.told, func(told strategy.Note) bool {
				return told.Reason == note.Reason && told.Field == note.Field
			}) {
				n.counters.Skips[note.Reason]++
				n.Log.Warn(note.Text, zap.String("pod", p.fullName()), zap.String("container", name),
					zap.String("field", string(note.Field)), zap.String("reason", note.Reason))
			}
		}
		at.told = notes
	}
	tell(&p.level, "", p.allNotes())
	for c := range p.live {
		tell(&c.level, c.Name, c.allNotes())
	}
}
