package strategy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// failer is a test, or a run of a property.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// files names its texts as a main file and drop-ins.
func files(texts ...string) []File {
	all := []File{{"strategy.yaml", []byte(texts[0])}}
	for i, text := range texts[1:] {
		all = append(all, File{fmt.Sprintf("strategy.d/%d.yaml", i+1), []byte(text)})
	}
	return all
}

func compileOn(t failer, node NodeIdentity, texts ...string) *Strategy {
	t.Helper()
	s, err := Compile(files(texts...), node)
	if err != nil {
		t.Fatalf("%v\nin\n%s", err, strings.Join(texts, "\n--- next file\n"))
	}
	return s
}

func compile(t failer, texts ...string) *Strategy {
	t.Helper()
	return compileOn(t, NodeIdentity{Name: "node-1"}, texts...)
}

// rules returns a strategy with a rule, named r1, r2 and so on, for each set of fields.
func rules(fields ...string) string {
	text := "version: 1\nrules:\n"
	for i, f := range fields {
		text += fmt.Sprintf("- {name: r%d, %s}\n", i+1, f)
	}
	return text
}

func app(annotations map[string]string) Container {
	return Container{Namespace: "shop", Pod: "web-1", Name: "app", Labels: map[string]string{"tier": "web"}, Annotations: annotations, QoS: Burstable}
}

func limited(quota int64) Facts {
	return Facts{Original: specs.LinuxCPU{Quota: &quota, Period: new(uint64(100000))}, NodeCPUs: 16, KernelBurst: true}
}

// brief writes a decision as "QUOTA/PERIOD burst=N ceiling=N credit=D REASON...".
func brief(s Settings, f Facts) string {
	d := s.Decide(f)
	var words []string
	if d.CPU.Quota != nil {
		words = append(words, fmt.Sprintf("%d/%d", *d.CPU.Quota, *d.CPU.Period))
	}
	if d.CPU.Burst != nil {
		words = append(words, fmt.Sprint("burst=", *d.CPU.Burst))
	}
	if e := d.Elastic; e != nil {
		words = append(words, fmt.Sprintf("ceiling=%d credit=%v", e.Ceiling, e.Credit))
		if e.StartupCredit > 0 {
			words = append(words, fmt.Sprint("startup=", e.StartupCredit))
		}
	}
	for _, note := range append(s.Notes, d.Notes...) {
		words = append(words, note.Reason)
	}
	return strings.Join(words, " ")
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func write(t failer, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}
