package main

import (
	"strings"
	"testing"
)

func TestOutputEndsWithTheFailures(t *testing.T) {
	for name, c := range map[string]struct{ in, end string }{
		"no failure": {"=== RUN   TestA\n    a_test.go:1: note\n--- PASS: TestA (0s)\nPASS\n", "--- PASS: TestA (0s)\nPASS\n"},
		"logs after the message": {
			"=== RUN   TestA\n    a_test.go:1: got 1\n        want 2\n| a log\n--- FAIL: TestA (0s)\nFAIL\n",
			"--- FAIL: TestA (0s)\n        a_test.go:1: got 1\n          want 2\nFAIL\n" +
				"FAILED kind TestA\nFAILED     a_test.go:1: got 1\nFAILED       want 2\n",
		},
		"subtests": {
			"=== RUN   TestA/x\n    a_test.go:1: bad\n=== RUN   TestA/y\n    a_test.go:2: note\n    --- FAIL: TestA/x (0s)\n    --- PASS: TestA/y (0s)\n",
			"FAILED kind TestA/x\nFAILED     a_test.go:1: bad\n",
		},
		"without -v": {"--- FAIL: TestA (0s)\n    a_test.go:1: bad\nok  \tb\n", "ok  \tb\nFAILED kind TestA\nFAILED     a_test.go:1: bad\n"},
		"timeout":    {"=== RUN   TestA\npanic: test timed out\ngoroutine 1\n", "FAILED kind TestA\nFAILED     panic: test timed out\n"},
		"guest":      {"=== guest: crun\n--- FAIL: TestA (0s)\n=== guest: runc\n", "FAILED guest: crun TestA\n"},
	} {
		var out strings.Builder
		if err := copyResults(&out, strings.NewReader(c.in), "kind"); err != nil || !strings.HasSuffix(out.String(), c.end) {
			t.Errorf("%s: got %q, %v; want it to end with %q", name, &out, err, c.end)
		}
	}
}
