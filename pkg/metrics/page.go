package metrics

import (
	"bufio"
	"iter"
	"maps"
	"slices"
	"strconv"
)

// page writes Prometheus's text format. The client library would hold nearly
// 2 MiB of every node's memory to do it.
type page struct {
	out  *bufio.Writer
	name string // of the current family
}

func (p *page) family(kind, name, help string) *page {
	p.name = "cputune_" + name
	_, _ = p.out.WriteString("# HELP " + p.name + " " + help + "\n# TYPE " + p.name + " " + kind + "\n")
	return p
}

func (p *page) gauge(name, help string) *page   { return p.family("gauge", name, help) }
func (p *page) counter(name, help string) *page { return p.family("counter", name, help) }

// add writes a sample of the current family. Labels are names and values in turn.
func (p *page) add(value float64, labels ...string) { p.addPart("", value, labels...) }

// addPart is add for one of a histogram's series.
func (p *page) addPart(suffix string, value float64, labels ...string) {
	line := append(append(p.out.AvailableBuffer(), p.name...), suffix...)
	separator := byte('{')
	for pair := range slices.Chunk(labels, 2) {
		line = append(append(line, separator), pair[0]...)
		line = appendQuoted(append(line, '='), pair[1])
		separator = ','
	}
	if len(labels) > 0 {
		line = append(line, '}')
	}
	line = strconv.AppendFloat(append(line, ' '), value, 'f', -1, 64)
	_, _ = p.out.Write(append(line, '\n'))
}

// appendQuoted uses the format's three escapes. Going by runes also replaces
// invalid UTF-8, for which Prometheus would drop the whole scrape.
func appendQuoted(line []byte, text string) []byte {
	line = append(line, '"')
	for _, r := range text {
		switch r {
		case '\\', '"':
			line = append(line, '\\', byte(r))
		case '\n':
			line = append(line, `\n`...)
		default:
			line = append(line, string(r)...)
		}
	}
	return append(line, '"')
}

func sorted[K ~string, V any](m map[K]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(string(key), m[key]) {
				return
			}
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
