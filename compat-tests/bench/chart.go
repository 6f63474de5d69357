package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// chart plots ratios on a logarithmic axis, one line for each label.
type chart struct {
	file, title string
	// label names the figure's line. It is empty for a figure that the chart leaves out.
	label       func(figure) string
	least, most float64 // powers of two; ratios beyond them are drawn at the edge
}

var charts = []chart{
	{"performance-ratios.svg", "Every ratio to Kafka, by scenario", func(f figure) string { return f.scenario }, 0.25, 256},
	{"performance-shortfalls.svg", "Ratios that miss their target, or have none and are under 1×", func(f figure) string {
		if f.missed() || f.result == "" && factor(f.ratio) < 1 {
			return f.scenario + ": " + strings.ReplaceAll(f.title, "`", "")
		}
		return ""
	}, 0.25, 4},
}

// Sizes are in pixels.
const (
	lineHeight = 18
	letterSize = 6.4
	plotWidth  = 440
	plotTop    = 70
	margin     = 24
)

// A mark's shape repeats what its colour says.
var marks = [...]struct{ legend, colour, path string }{
	{"slower than Kafka", "#c62828", "m-5-4h10l-5 9z"},
	{"under its target", "#e08600", "m-4-4h8v8h-8z"},
	{"meets its target", "#2e7d32", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"},
	{"unproven, or no target", "#757575", "m0-4l4 4l-4 4l-4-4z"},
}

func (f figure) mark() int {
	return slices.Index([]bool{factor(f.ratio) < 1, f.missed(), f.result == met, true}, true)
}

// draw keeps the order of the figures, so the worst line is first.
func (c chart) draw(figures []figure) string {
	figures = slices.DeleteFunc(slices.Clone(figures), func(f figure) bool { return f.ratio == "" || c.label(f) == "" })
	var labels []string
	left := float64(margin)
	for _, f := range figures {
		if label := c.label(f); !slices.Contains(labels, label) {
			labels, left = append(labels, label), max(left, margin+letterSize*float64(len(label)))
		}
	}
	x := func(ratio float64) float64 {
		return left + margin + plotWidth*math.Log(min(max(ratio, c.least), c.most)/c.least)/math.Log(c.most/c.least)
	}
	y := func(line int) float64 { return plotTop + lineHeight*(float64(line)+0.5) }

	var out strings.Builder
	text := func(x, y float64, attributes, content string) {
		fmt.Fprintf(&out, `<text x="%.0f" y="%.0f" %s>%s</text>`+"\n", x, y+4, attributes, html.EscapeString(content))
	}
	stroke := func(colour, path string, at ...any) {
		fmt.Fprintf(&out, `<path stroke="%s" d="%s"/>`+"\n", colour, fmt.Sprintf(path, at...))
	}
	mark := func(x, y float64, kind int) {
		fmt.Fprintf(&out, `<path fill="%s" opacity=".8" d="M%.1f %.0f%s"/>`+"\n", marks[kind].colour, x, y, marks[kind].path)
	}
	const legendWidth = 150
	width := max(x(c.most)+margin, float64(margin+legendWidth*len(marks)+margin))
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="sans-serif" font-size="12">`+"\n", width, y(len(labels)))
	out.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	text(margin-5, 14, `font-weight="bold"`, c.title)
	for kind, m := range marks {
		mark(float64(margin+legendWidth*kind), 36, kind)
		text(float64(margin+legendWidth*kind+10), 36, "", m.legend)
	}
	for line, label := range labels {
		stroke("#eee", "M%.0f %.0fh%d", x(c.least), y(line), plotWidth)
		text(left, y(line), `text-anchor="end"`, label)
	}
	for ratio := c.least; ratio <= c.most; ratio *= 2 {
		colour := "#ddd"
		if ratio == 1 {
			colour = "black"
		}
		stroke(colour, "M%.0f %dv%d", x(ratio), plotTop, lineHeight*len(labels))
		text(x(ratio), plotTop-10, `text-anchor="middle"`, fmt.Sprintf("%g×", ratio))
	}
	for _, f := range figures {
		mark(x(factor(f.ratio)), y(slices.Index(labels, c.label(f))), f.mark())
	}
	return out.String() + "</svg>\n"
}
