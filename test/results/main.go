// Command results copies the output of `go test`, and ends with the messages of
// the tests that failed: a report may show only the end.
//
//	go test -v | results [KIND]
//
// KIND is the kind of node, for the recap.
package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	recapPrefix  = "FAILED "
	mostMessages = 4 // the last ones of a test
	mostLines    = 4 // the first ones of a message
)

func main() {
	if err := copyResults(os.Stdout, os.Stdin, strings.Join(os.Args[1:], " ")); err != nil {
		fmt.Fprintln(os.Stderr, "results:", err)
		os.Exit(1)
	}
}

// failure is a test, or the test binary itself.
type failure struct {
	name     string
	messages *[]string
}

func copyResults(out io.Writer, in io.Reader, kind string) error {
	var (
		running = regexp.MustCompile(`^=== (?:RUN|NAME|CONT|PAUSE) +(\S*)`)
		failed  = regexp.MustCompile(`^ *--- FAIL: (\S+)`)
		message = regexp.MustCompile(`^ +\S+\.go:\d+: |^panic: |^fatal error: `)
		guest   = regexp.MustCompile(`^=== (guest: \S+)$`)

		said     = map[string]*[]string{}
		test     string
		open     bool // the next indented line continues a message
		failures []failure
	)
	of := func(test string) *[]string {
		if said[test] == nil {
			said[test] = new([]string)
		}
		return said[test]
	}
	fail := func() { failures = append(failures, failure{strings.TrimSpace(kind + " " + test), of(test)}) }

	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		line := lines.Text()
		if m := running.FindStringSubmatch(line); m != nil {
			if test, open = m[1], false; strings.HasPrefix(line, "=== RUN") {
				delete(said, test)
			}
			continue
		}
		fmt.Fprintln(out, line)
		messages := of(test)
		switch {
		case message.MatchString(line):
			*messages, open = append(*messages, strings.TrimSpace(line)), true
			if line[0] != ' ' && (len(failures) == 0 || failures[len(failures)-1].messages != messages) {
				fail()
			}
		case failed.MatchString(line):
			// Without -v the messages are still to come.
			test, open = failed.FindStringSubmatch(line)[1], false
			for _, text := range excerpt(*of(test)) {
				fmt.Fprintln(out, "        "+text)
			}
			fail()
		case open && strings.HasPrefix(line, "        "):
			(*messages)[len(*messages)-1] += "\n  " + strings.TrimSpace(line)
		case guest.MatchString(line):
			kind, open = guest.FindStringSubmatch(line)[1], false
		default:
			open = false
		}
	}
	for _, f := range failures {
		fmt.Fprintln(out, recapPrefix+f.name)
		for _, text := range excerpt(*f.messages) {
			fmt.Fprintln(out, recapPrefix+"    "+text)
		}
	}
	return lines.Err()
}

func excerpt(messages []string) (lines []string) {
	for _, message := range messages[max(0, len(messages)-mostMessages):] {
		all := strings.Split(message, "\n")
		for _, line := range all[:min(len(all), mostLines)] {
			lines = append(lines, fmt.Sprintf("%.400s", line))
		}
	}
	return lines
}
