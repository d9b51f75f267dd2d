package syntax

import (
	"strconv"
	"strings"
	"unicode"
)

// Problem is a mistake in a file, or something in it that deserves a warning.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Field  string `json:"field,omitempty"`
	Text   string `json:"text"`
	Remedy string `json:"remedy,omitempty"`
}

// String returns "FILE:LINE: FIELD: TEXT; REMEDY", on one line.
func (p Problem) String() string {
	line := p.Text
	if p.Remedy != "" {
		line += "; " + p.Remedy
	}
	if p.Field != "" {
		line = p.Field + ": " + line
	}
	switch {
	case p.File != "" && p.Line > 0:
		line = p.File + ":" + strconv.Itoa(p.Line) + ": " + line
	case p.File != "":
		line = p.File + ": " + line
	}
	// Parts of it come from the file, or from a tenant's annotation.
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, line)
}

// Problems is every mistake that was found.
type Problems []Problem

// Error returns a line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// mistake is what is wrong with a value. Without a remedy of its own it gets
// the spellings in its field's `use` tag.
type mistake struct{ text, remedy string }

func (m mistake) Error() string { return m.text }
