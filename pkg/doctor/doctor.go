// Package doctor checks whether cputune can work on a node. It changes nothing.
package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cputune/cputune/pkg/control"
	"github.com/cputune/cputune/pkg/daemon"
	"github.com/cputune/cputune/pkg/report"
	"github.com/cputune/cputune/pkg/rootfs"
	"github.com/cputune/cputune/pkg/runtimeconfig"
)

// Level is how much a result matters.
type Level string

// The levels.
const (
	OK   Level = "ok"
	Warn Level = "warn" // cputune works, with a limit or a risk
	Fail Level = "fail" // it does not work, or is not safe
)

// Result is the outcome of one check.
type Result struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Text   string `json:"text"`
	Remedy string `json:"remedy,omitempty"`
}

// Results are in the order of the checks.
type Results []Result

// Node is what to examine.
type Node struct {
	Root    rootfs.Root
	Runtime *runtimeconfig.Runtime // nil if none was found
	Config  daemon.Config
	// ConfigErr is why the plugin's options could not be read.
	ConfigErr error
}

type exam struct {
	Node
	settings  *runtimeconfig.Settings // nil if unknown
	status    report.Status           // zero with statusErr
	statusErr error

	check   string
	results Results
}

// Examine runs every check.
func Examine(node Node) Results {
	e := &exam{Node: node}
	runDir, err := node.Root.Resolve(node.Config.RunDir)
	if e.statusErr = err; err == nil {
		e.status, e.statusErr = control.Client{RunDir: runDir}.Status(report.Query{Brief: true})
	}
	for _, check := range []struct {
		name string
		run  func()
	}{
		{"runtime", e.runtime},
		{"nri", e.nri},
		{"cgroup", e.cgroup},
		{"burst", e.burst},
		{"driver", e.driver},
		{"kubelet", e.kubelet},
		{"cpu-manager", e.cpuManager},
		{"rivals", e.rivals},
		{"strategy", e.strategy},
		{"daemon", e.daemon},
	} {
		e.check = check.name
		check.run()
	}
	return e.results
}

func (e *exam) add(level Level, remedy, format string, args ...any) {
	e.results = append(e.results, Result{e.check, level, fmt.Sprintf(format, args...), remedy})
}

func (e *exam) ok(format string, args ...any) { e.add(OK, "", format, args...) }

// clean reports whether the present check has had no result so far.
func (e *exam) clean() bool {
	return len(e.results) == 0 || e.results[len(e.results)-1].Check != e.check
}

// Failed reports whether any check failed.
func (r Results) Failed() bool {
	return slices.ContainsFunc(r, func(r Result) bool { return r.Level == Fail })
}

// Print writes the results for people.
func (r Results) Print(w io.Writer) error {
	const indent = "\n                   "
	var out strings.Builder
	for _, result := range r {
		fmt.Fprintf(&out, "%-4s  %-11s  %s", result.Level, result.Check, strings.ReplaceAll(result.Text, "\n", indent))
		if result.Remedy != "" {
			out.WriteString(indent + "remedy: " + result.Remedy)
		}
		out.WriteString("\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
