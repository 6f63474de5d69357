package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// usualTarget is the ratio for whatever has none of its own.
const usualTarget = 2

// unit names a kind of figure.
type unit struct {
	name          string
	lowerIsBetter bool
}

func rateOf(name string) unit { return unit{name: name} }
func costOf(name string) unit { return unit{name: name, lowerIsBetter: true} }

var (
	perCPUSecond = rateOf("records per CPU-second")
	perSecond    = rateOf("records per second")
	residentMiB  = costOf("resident MiB")
	seconds      = costOf("seconds")
)

// score turns a figure into one where more is better.
func (u unit) score(value float64) float64 {
	if u.lowerIsBetter {
		return 1 / value
	}
	return value
}

func (s sample) String() string {
	var parts []string
	for _, u := range slices.SortedFunc(maps.Keys(s), func(a, b unit) int { return cmp.Compare(a.name, b.name) }) {
		parts = append(parts, number(s[u])+" "+u.name)
	}
	return strings.Join(parts, "; ")
}

// target is a ratio to Kafka to reach, or a limit to stay under. The zero value is no target.
type target struct{ ratio, under float64 }

func times(ratio float64) target { return target{ratio: ratio} }
func under(limit float64) target { return target{under: limit} }

// spread is a figure's value in every run, sorted.
type spread []float64

func (s spread) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func (s spread) String() string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return number(s[0])
	default:
		return fmt.Sprintf("%s (%s to %s)", number(s.median()), number(s[0]), number(s[len(s)-1]))
	}
}

// row compares weir with the better of Kafka's configurations.
type row struct {
	title       string
	unit        unit
	weir, kafka spread
	tuned, cold bool // of Kafka
	target      target
}

const met, missed = "met", "**MISSED**"

const tableHead = "| Figure | weir | Kafka | Ratio | Target | Result |\n|---|---|---|---|---|---|"

func (r row) String() string {
	var note, ratio, goal, verdict string
	if r.tuned {
		note = ", tuned"
	}
	if r.cold {
		note += ", still warming"
	}
	judge := func(reached bool) {
		if verdict = missed; reached {
			verdict = met
		}
	}
	if r.target.ratio > 0 {
		goal = fmt.Sprintf("%g×", r.target.ratio)
	}
	if len(r.weir) > 0 && len(r.kafka) > 0 && r.weir.median() > 0 && r.kafka.median() > 0 {
		better := r.unit.score(r.weir.median()) / r.unit.score(r.kafka.median())
		// Rounding down keeps a miss from being printed as its target.
		if ratio = fmt.Sprintf("%.2f×", math.Floor(better*100+1e-9)/100); r.target.ratio > 0 {
			judge(better+1e-11 >= r.target.ratio)
			if r.cold && verdict == met {
				verdict = "unproven"
			}
		}
	}
	if r.target.under > 0 {
		if goal = "under " + number(r.target.under); len(r.weir) > 0 {
			judge(r.weir[len(r.weir)-1] < r.target.under)
		}
	}
	return fmt.Sprintf("| %s: %s | %s | %s%s | %s | %s | %s |", r.title, r.unit.name, r.weir, r.kafka, note, ratio, goal, verdict)
}

func (r *results) row(title string, m mode, u unit, goal target) row {
	out := row{title: title + m.label, unit: u, target: goal}
	for _, s := range r.sides {
		if s != m.side(s.contender) {
			continue
		}
		var values spread
		for _, run := range r.samples[s] {
			values = append(values, run[u])
		}
		slices.Sort(values)
		if s.Broker == harness.Weir {
			out.weir = values
		} else if out.kafka == nil || u.score(values.median()) > u.score(out.kafka.median()) {
			out.kafka, out.tuned, out.cold = values, s.name == tunedName, r.cold[s]
		}
	}
	return out
}

// report adds a row to the table of the current scenario.
func (b *bench) report(r row) {
	progress("%s", r)
	b.rows = append(b.rows, r)
}

func (b *bench) printTable(title string) {
	if len(b.rows) > 0 {
		fmt.Printf("\n### %s\n\n%s\n", title, tableHead)
	}
	for _, r := range b.rows {
		fmt.Println(r)
	}
	b.rows = nil
}

// progress writes to standard error, so that standard output is only Markdown.
func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "[%s] %s\n", time.Since(started).Round(time.Second), fmt.Sprintf(format, args...))
}

// number keeps three significant digits and groups thousands.
func number(value float64) string {
	if value < 999.5 {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	scale := math.Pow10(int(math.Log10(value)) - 2)
	digits := strconv.FormatFloat(math.Round(value/scale)*scale, 'f', 0, 64)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}
