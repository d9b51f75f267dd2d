package main

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/cputune/cputune/pkg/strategy/syntax"
)

const committed = "../../conf/strategy.schema.json"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCommittedSchemaIsCurrent(t *testing.T) {
	if !bytes.Equal(must(generate()), must(os.ReadFile(committed))) {
		t.Errorf("%s is stale: run `make schema`", committed)
	}
}

func validate(s *jsonschema.Schema, text []byte) error {
	var docs []any
	if err := yaml.Load(text, &docs, yaml.WithAllDocuments()); err != nil {
		return err
	}
	for _, doc := range docs {
		if err := s.Validate(doc); err != nil {
			return err
		}
	}
	return nil
}

func TestExamplesFitTheSchema(t *testing.T) {
	s := must(jsonschema.NewCompiler().Compile(committed))
	examples := must(filepath.Glob("../../conf/examples/*.yaml"))
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range append(examples, "../../conf/strategy.yaml") {
		if err := validate(s, must(os.ReadFile(path))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// slot is a document with a gap, %s, for the value of one key.
type slot struct {
	document string
	kind     reflect.Type
}

func slots(t reflect.Type, document string) []slot {
	t, _ = syntax.Unwrap(t)
	found := []slot{{document, t}}
	within := func(inner string) string { return strings.Replace(document, "%s", inner, 1) }
	switch t.Kind() {
	case reflect.Slice:
		return append(found, slots(t.Elem(), within("[%s]"))...)
	case reflect.Map:
		return append(found, slots(t.Elem(), within("{fast: %s}"))...)
	}
	siblings := map[string]string{"name": "web", "low": "1%", "high": "91%"}
	for _, key := range syntax.Keys(t) {
		entries := []string{key.Name + ": %s"}
		for _, other := range syntax.Keys(t) {
			if other.Name != key.Name && other.Tag.Get("required") != "" {
				entries = append(entries, other.Name+": "+siblings[other.Name])
			}
		}
		found = append(found, slots(key.Type, within("{"+strings.Join(entries, ", ")+"}"))...)
	}
	return found
}

// Every value goes into every key. The schema may pass what only the compiler
// can judge; apart from that, the two must agree.
func TestSchemaAgreesWithTheCompiler(t *testing.T) {
	s := must(jsonschema.NewCompiler().Compile(committed))
	values := strings.Fields(`0 1 2 1.2 150 150000 -1 "2" 0% 50% 12.5% 300% 1500m 1.5m 20ms 10s 1m30s "2-5" "0,2" true false null ""
		ignore unlimited shared auto none observe cpuset l3 local Burstable web "shop-*" "app=db" [] [web] [Burstable] {}`)
	values = append(values, `{typo: 1}`, `"100 %"`, `"0-3, 8"`, `{cpus: "0-1"}`, `{exclusive: true}`, `{name: web}`)
	compilerOnly := []string{" is outside ", "is not a quota", "is not a selector", "is empty, which", "needs exactly one", "does not say where",
		"needs CPUs that", "is under satisfactionBelow", "low is above high"}
	accepted := 0
	for _, slot := range slots(reflect.TypeFor[syntax.Document](), "%s")[1:] {
		for _, value := range values {
			document := []byte(strings.Replace(slot.document, "%s", value, 1))
			_, problems := syntax.Parse("", document)
			err := validate(s, document)
			switch {
			case problems == nil && err == nil:
				accepted++
			case problems == nil && isText(slot.kind) && strings.Contains(err.Error(), "want string"):
				// An editor asks for quotes around a name that looks like a number.
			case problems == nil:
				t.Errorf("only the schema refuses %s: %v", document, err)
			case err == nil && !slices.ContainsFunc(compilerOnly, func(text string) bool { return strings.Contains(problems.Error(), text) }):
				t.Errorf("only the compiler refuses %s: %v", document, problems)
			}
		}
	}
	if accepted < 300 {
		t.Errorf("only %d documents were valid, so the test proves little", accepted)
	}
}

func isText(t reflect.Type) bool {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return slices.Contains([]string{"Name", "Pattern", "Model", "Selector"}, t.Name())
}
