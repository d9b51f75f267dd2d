package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// page is text for a terminal. All of it passes through Printable, since
// names and notes hold whatever a pod's author typed.
type page struct {
	strings.Builder
}

func (p *page) line(format string, args ...any) {
	p.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) blank() { p.WriteByte('\n') }

// table is rows of cells. A row may be shorter than the others.
type table [][]string

func (t *table) row(cells ...string) { *t = append(*t, cells) }

// rowf adds a label and a sentence.
func (t *table) rowf(label, format string, args ...any) { t.row(label, fmt.Sprintf(format, args...)) }

// table aligns the columns. The last cell of a row widens no column, so a
// short row can end in a sentence.
func (p *page) table(indent string, t table) {
	var widths []int
	for _, row := range t {
		for i := range row {
			row[i] = Printable(row[i])
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if i < len(row)-1 {
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
		}
	}
	for _, row := range t {
		line := []byte(indent)
		for i, cell := range row {
			line = fmt.Appendf(line, "%-*s  ", widths[i], cell)
		}
		p.WriteString(strings.TrimRight(string(line), " ") + "\n")
	}
}

// Printable spells out control and format characters as Go would.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
