package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cputune/cputune/test/load"
)

// plot draws each case's latency by percentile, over all repeats, as SVG.
func (p *page) plot() string {
	const (
		width, height            = 760, 400
		left, right, top, bottom = 60, 560, 70, 350
		lineHeight               = 17
	)
	// Okabe and Ito's colours, which the colour-blind can tell apart.
	styles := map[string]string{
		noLimit: `stroke="#000" stroke-dasharray="2 5"`, stock: `stroke="#d55e00"`, kernelBurst: `stroke="#e69f00"`,
		elastic: `stroke="#009e73"`, koordlet: `stroke="#0072b2"`,
	}
	names := p.cases(latencies)
	end := func(name string) float64 { return load.Percentile(p.values(name, latencies), 99) }
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(end(b), end(a)) })
	step := 100 * math.Ceil(end(names[0])/600)
	most := step * math.Ceil(end(names[0])/step)
	// From p0 to p99 on a logarithmic scale, which spreads the tail.
	x := func(percentile float64) float64 { return left - (right-left)*math.Log10(1-percentile/100)/2 }
	y := func(ms float64) float64 { return bottom - (bottom-top)*ms/most }

	var svg strings.Builder
	put := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	put(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13" fill="#222">`, width, height)
	put(`<rect width="%d" height="%d" fill="#fff"/>`, width, height)
	put(`<text x="%d" y="26" font-size="16" font-weight="bold">Latency of a spiky service that needs 60%% of its CPU limit</text>`, left)
	put(`<text x="%d" y="46" fill="#555">Milliseconds, over fresh pods; %d requests a case</text>`, left, len(p.values(names[0], latencies)))
	for ms := 0.0; ms <= most; ms += step {
		put(`<path d="M%d %.1fH%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%.0f</text>`, left, y(ms), right, left-8, y(ms)+4, ms)
	}
	for _, percentile := range []float64{0, 50, 75, 90, 95, 99} {
		put(`<path d="M%.1f %dv5" stroke="#888"/><text x="%[1]f" y="%[3]d" text-anchor="middle">p%.0f</text>`, x(percentile), bottom, bottom+20, percentile)
	}
	labelAt := 0.0
	var dotted string
	for _, name := range names {
		var points []string
		values := p.values(name, latencies)
		for i := range 101 {
			percentile := 100 - math.Pow(100, 1-float64(i)/100)
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(percentile), y(load.Percentile(values, percentile))))
		}
		style := styles[name] + ` fill="none" stroke-width="2.5" stroke-linejoin="round"`
		line := fmt.Sprintf(`<polyline points="%s" %s/>`, strings.Join(points, " "), style)
		if name == noLimit {
			dotted = line // drawn last, as elastic would hide it
		} else {
			put("%s", line)
		}
		labelAt = max(y(end(name)), labelAt+lineHeight)
		label := name
		if name == elastic || name == kernelBurst {
			label = "cputune " + name
		}
		put(`<path d="M%d %.1fh22" %s/><text x="%d" y="%.1f">%s</text>`, right+10, labelAt, style, right+38, labelAt+4, label)
	}
	put("%s\n</svg>", dotted)
	return svg.String()
}
