package syntax

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEveryMistakeHasARemedy(t *testing.T) {
	rule := func(fields string) string { return "rules:\n- name: a\n  " + fields }
	for text, want := range map[string]string{
		rule("burst: 100"):      "f:3: rules[0].burst: 100 has no unit; write 100% for a share of the quota, or 100ms for a duration",
		rule("burst: 50000"):    "write 50ms for that many microseconds",
		rule("burst: 500m"):     "could be millicores or minutes",
		rule("burst: -5%"):      "is not a percentage or a duration",
		rule("burst: 1 0ms"):    "is not a percentage or a duration",
		rule("burst:"):          "burst: has no value; write a share",
		rule("quota: 150000"):   "write 1500m for that many microseconds",
		rule("quota: 150"):      "write 150% for a share of the limit, 150m for millicores",
		rule("quota: -1"):       "write unlimited for no limit",
		rule("quota: 0%"):       "write unlimited for no limit",
		rule("quota: 1.5m"):     "write 1500m for 1.5 CPUs",
		rule("quota: 1,5"):      "write 150%, 1500m, 2 or unlimited",
		rule("quota: 1500M"):    "is not an amount of CPU",
		rule("quota: 1e3"):      "is not an amount of CPU",
		rule("quota: 10001%"):   "is outside 1% to 10000%",
		rule("period: 100"):     "100ms for milliseconds",
		rule("period: 9ms"):     "is outside 10ms to 1s",
		rule("elastic: true"):   "{} for these defaults",
		rule("batch: maybe"):    "is not true or false",
		rule("overrides: {}"):   "overrides.maxQuota: is missing",
		rule("cpuset: 0-8192"):  "is not a number from 0 to 8191",
		rule(`cpuset: ""`):      "has no value",
		rule("cpuset: [1, 2]"):  `write "1,2"`,
		rule("cpuset: {}"):      "does not say where to run",
		rule("match: {}"):       "could mean every container or none",
		rule("match:"):          "leave match out for every container",
		rule("brust: 1%"):       `f:3: rules[0]: unknown key "brust"; did you mean "burst"?`,
		rule("cpuBurst: 1%"):    `did you mean "burst"?`,
		rule("thread_hints: 1"): `did you mean "threadHints"?`,
		rule("namespace: x"):    ".rules[].match.namespaces",
		rule("zzz: x"):          "use name, match, quota,",
		rule("name: b"):         `f:3: rules[0]: "name" is given twice, first on line 2`,

		rule("elastic: {ceiling: 3}"):                 "write 300% or 3%",
		rule("elastic: {ceiling: 100%}"):              "is outside 101% to 10000%",
		rule("elastic: {credit: 500ms}"):              "is outside 1s to 24h",
		rule("elastic: {ceiling:300%}"):               "put a space after the colon",
		rule("cpuset: {cpus: 1}"):                     `write "2-5", shared`,
		rule("cpuset: {exclusive: true, within: l3}"): "has both",
		rule("cpuset: {pool: a, memory: local}"):      "add exclusive: true or within: numa",
		rule("match: {namespaces: []}"):               "could mean all or none",
		rule(`match: {namespaces: ["shop-.*"]}`):      "not a regular expression",
		rule(`match: {namespaces: "a, b"}`):           "such as [a, b]",
		rule("match: {pods: [Web]}"):                  `lower case: "web"`,
		rule("match: {pods: [*-x]}"):                  "put quotes around a pattern",
		rule("match: {labels: {app: db, a: b}}"):      `write "app=db, a=b"`,
		rule("match: {labels: a in (b, c)}"):          "put quotes around a value that holds a comma",
		rule("match: {labels: !canary }"):             "put quotes around a value that starts with !",
		rule("match: {qos: [Best]}"):                  "write Guaranteed, Burstable or BestEffort",

		"```yaml\nversion: 1":            "which are Markdown",
		"{\n// why\n\"version\": 1}":     "start a comment with #",
		"// why\n{\n\"version\": 1}":     "start a comment with #",
		"version:\u00a01\nmode: observe": "no-break spaces",
		"version: 2":                     "upgrade cputune",
		"mode: dry-run":                  "write enforce or observe",
		"kind: ConfigMap":                "not a Kubernetes object",
		"nodes: {}":                      "could mean every node or none",
		"nodes: {normalization: 1}":      "it belongs at .node.normalization",
		"node: {normalization: 0}":       "is outside 0.1 to 10",
		"node: {busyAbove: 0.8}":         "write 80%",
		"node: {reserved: 1500}":         "write 1500m for millicores",
		"node: {reserved: 0-1}":          `{cpus: "0-1"}`,
		"pools: {a: {size: 1.5}}":        "is not a whole number",
		"pools: {a: {}}":                 "needs exactly one",
		"rules: [{burst: 1%}]":           "rules[0].name: is missing",
		"rules: [{name: \"a\\e[2J\"}]":   "printable",
		"rules:\n\t- name: a":            "f:2: is not YAML: found character that cannot start any token; indent with plain spaces",
		"node:\n\u00a0\u00a0reserved: 1": "no-break spaces",
		"# caf\xe9\n":                    "save it as UTF-8",

		"node: {rebalance: {low: 9%, high: 1%}}":   "add deviation: true",
		"batch: {evict: {satisfactionBelow: 90%}}": "satisfactionTarget (80%) is under",
	} {
		_, problems := Parse("f", []byte(text))
		if !strings.Contains(problems.Error(), want) || slices.ContainsFunc(problems, func(p Problem) bool { return p.Remedy == "" }) {
			t.Errorf("%q gave %q, want %q", text, problems.Error(), want)
		}
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	_, problems := Parse("f", []byte("mode: x\nrules:\n- naem: a\n  burst: 1\n---\nnode: {busyAbove: 1}\n---\n{"))
	var lines []int
	for _, p := range problems {
		lines = append(lines, p.Line)
	}
	if len(lines) != 5 || !slices.Equal(lines[:4], []int{1, 3, 4, 6}) {
		t.Errorf("got\n%v", problems)
	}
}

func TestAnchors(t *testing.T) {
	docs, problems := Parse("f", []byte("rules:\n- &web {name: a, match: &shop {namespaces: [shop]}, burst: 1%}\n- {<<: *web, name: b}\n- {name: c, match: *shop}"))
	want := `[{name: a, match: {namespaces: ["shop"]}, burst: 1%}, {name: b, match: {namespaces: ["shop"]}, burst: 1%}, {name: c, match: {namespaces: ["shop"]}}]`
	if problems != nil || Format(docs[0].Value.Rules) != want {
		t.Errorf("got %s, %v", Format(docs[0].Value.Rules), problems)
	}
}

func TestLimits(t *testing.T) {
	laughs := "rules:\n- &a0 {name: a}\n"
	for i := range 10 {
		laughs += fmt.Sprintf("- &a%d {<<: [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"size":     {strings.Repeat("#", MaxFileSize+1), "larger than 1 MiB"},
		"rules":    {"rules: [" + strings.Repeat("{name: a},", MaxRules+1) + "]", "the limit is 10000"},
		"laughs":   {laughs, "YAML aliases"},
		"cycle":    {"rules: [&a {<<: *a}]", "in a circle"},
		"wide":     {"rules: [&a {name: a, match: {pods: [" + strings.Repeat("abcdefgh,", 5000) + "]}}" + strings.Repeat(",*a", 5000) + "]", "YAML aliases"},
		"depth":    {"rules: " + strings.Repeat("[", 100_000), "remove the nesting"},
		"problems": {"rules: [" + strings.Repeat("x,", 1000) + "]", "has more problems"},
	} {
		_, problems := Parse("f", []byte(c.text))
		if len(problems) > MaxProblems+1 || !strings.Contains(problems.Error(), c.want) {
			t.Errorf("%s gave %.300v", name, problems)
		}
	}
}
