package conf

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/cputune/cputune/pkg/strategy"
	"github.com/cputune/cputune/pkg/strategy/syntax"
)

func hasKey[T any](name string) bool {
	return slices.ContainsFunc(syntax.Keys(reflect.TypeFor[T]()), func(key syntax.Key) bool { return key.Name == name })
}

// strategiesIn returns the strategies in some YAML: itself, a list of rules, a
// rule's fields, or text inside Helm values or a ConfigMap.
func strategiesIn(text string) (found []string) {
	first := regexp.MustCompile(`(?m)^(- )?([A-Za-z]+):`).FindStringSubmatch(text)
	switch {
	case first == nil:
		return nil
	case first[1] != "" && first[2] == "name":
		return []string{"rules:\n" + text}
	case first[1] == "" && hasKey[syntax.Document](first[2]) && !strings.HasPrefix(text, "batch: true"):
		return []string{text}
	case first[1] == "" && hasKey[syntax.Rule](first[2]) && first[2] != "name":
		return []string{"rules:\n- name: example\n  " + strings.ReplaceAll(text, "\n", "\n  ")}
	}
	var walk func(*yaml.Node)
	walk = func(n *yaml.Node) {
		for i, child := range n.Content {
			if n.Kind == yaml.MappingNode && i%2 == 1 && child.Style == yaml.LiteralStyle &&
				slices.Contains([]string{"strategy", "strategy.yaml"}, n.Content[i-1].Value) {
				found = append(found, child.Value)
			}
			walk(child)
		}
	}
	var docs []yaml.Node
	if yaml.Load([]byte(text), &docs, yaml.WithAllDocuments()) == nil { // a Helm template is not YAML
		for i := range docs {
			walk(&docs[i])
		}
	}
	return found
}

// examplesIn also looks into a page's yaml blocks and here-documents.
func examplesIn(path, text string) (found []string) {
	if filepath.Ext(path) == ".yaml" {
		return strategiesIn(text)
	}
	blocks := regexp.MustCompile("(?ms)^( *)```ya?ml\n(.*?)^ *```|^( *)[^\n]*<< ?'?[A-Z]+'?[^\n]*\n(.*?)^ *[A-Z]+$")
	for _, block := range blocks.FindAllStringSubmatch(text, -1) {
		unindented := strings.ReplaceAll("\n"+block[2]+block[4], "\n"+block[1]+block[3], "\n")
		found = append(found, strategiesIn(unindented[1:])...)
	}
	return found
}

func TestEveryExampleIsValid(t *testing.T) {
	repo, counts := os.DirFS(".."), map[string]int{}
	for _, root := range []string{"conf", "docs", "README.md"} {
		err := fs.WalkDir(repo, root, func(path string, _ fs.DirEntry, err error) error {
			if ext := filepath.Ext(path); err != nil || ext != ".yaml" && ext != ".md" {
				return err
			}
			text, err := fs.ReadFile(repo, path)
			for _, example := range examplesIn(path, string(text)) {
				counts[path]++
				fragment := !regexp.MustCompile(`(?m)^version:`).MatchString(example)
				if fragment && strings.Contains(example, "protect:") {
					example, fragment = "version: 1\n"+example, false
				}
				summary, err := strategy.Check([]strategy.File{{Path: path, Content: []byte(example)}}, fragment)
				if err != nil || !fragment && summary.Warnings != nil {
					t.Errorf("%v%v\nin\n%s", err, summary.Warnings, example)
				}
			}
			return err
		})
		if err != nil && (root != "README.md" || !os.IsNotExist(err)) {
			t.Fatal(err)
		}
	}
	examples, _ := fs.Glob(repo, "conf/examples/*")
	for _, path := range append(examples, "conf/strategy.yaml", "conf/chart/values.yaml", "conf/kubernetes/cputune.yaml", "docs/strategy.md", "docs/recipes.md") {
		if counts[path] == 0 {
			t.Errorf("no example was found in %s", path)
		}
	}
}
