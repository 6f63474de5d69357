package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The part of the page between these lines is the benchmark's own, and the only record of its figures.
const (
	pageBegins = "<!-- make bench writes from here -->\n"
	pageEnds   = "<!-- to here -->\n"
)

// page is what has been published: the figures, and the runs that gave them.
type page struct {
	runs    []publishedRun
	figures []figure
}

type publishedRun struct {
	scenarios []string
	origin    string
}

// figure is a row as the page has it.
type figure struct {
	scenario, title, weir, kafka, ratio, target, result string
}

// factor reads a ratio or a target, and gives NaN for one that is not a ratio.
func factor(cell string) float64 {
	value, err := strconv.ParseFloat(strings.TrimSuffix(cell, "×"), 64)
	if err != nil {
		return math.NaN()
	}
	return value
}

func (f figure) missed() bool { return f.result == missed }

// rank puts the worst first: missed limits, then ratios, then figures that Kafka lacks.
func (f figure) rank() float64 {
	switch ratio := factor(f.ratio); {
	case !math.IsNaN(ratio):
		return ratio
	case f.missed():
		return 0
	default:
		return math.Inf(1)
	}
}

func parsePage(text string) (p page) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if run, isRun := strings.CutPrefix(line, "- "); isRun {
			origin, names, _ := strings.Cut(run, ": `")
			p.runs = append(p.runs, publishedRun{strings.Split(strings.TrimSuffix(names, "`"), "`, `"), origin})
		} else if strings.HasPrefix(line, "| `") {
			p.add(line)
		}
	}
	return p
}

func (p *page) add(line string) {
	var cells [7]string
	for i, cell := range strings.SplitN(strings.Trim(line, "|"), "|", len(cells)) {
		cells[i] = strings.TrimSpace(cell)
	}
	p.figures = append(p.figures, figure{strings.Trim(cells[0], "`"), cells[1], cells[2], cells[3], cells[4], cells[5], cells[6]})
}

// replace gives a scenario new figures.
func (p *page) replace(scenario, origin string, rows []row) {
	p.figures = slices.DeleteFunc(p.figures, func(f figure) bool { return f.scenario == scenario })
	for _, r := range rows {
		p.add(fmt.Sprintf("| `%s` %s", scenario, r))
	}
	slices.SortStableFunc(p.figures, func(a, b figure) int { return cmp.Compare(a.rank(), b.rank()) })
	for i := range p.runs {
		p.runs[i].scenarios = slices.DeleteFunc(p.runs[i].scenarios, func(name string) bool { return name == scenario })
	}
	at := slices.IndexFunc(p.runs, func(r publishedRun) bool { return r.origin == origin })
	if at < 0 {
		at, p.runs = len(p.runs), append(p.runs, publishedRun{origin: origin})
	}
	p.runs[at].scenarios = append(p.runs[at].scenarios, scenario)
	p.runs = slices.DeleteFunc(p.runs, func(r publishedRun) bool { return len(r.scenarios) == 0 })
}

func (p *page) count(matches func(figure) bool) (n int) {
	for _, f := range p.figures {
		if matches(f) {
			n++
		}
	}
	return n
}

func (p *page) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\nOf %d figures with a ratio, %d are at least 2× and %d are under 1×. Of %d with a target, %d miss it.\n",
		p.count(func(f figure) bool { return f.ratio != "" }), p.count(func(f figure) bool { return factor(f.ratio) >= usualTarget }),
		p.count(func(f figure) bool { return factor(f.ratio) < 1 }), p.count(func(f figure) bool { return f.result != "" }), p.count(figure.missed))
	for _, c := range charts {
		fmt.Fprintf(&out, "\n![%s](%s)\n", c.title, c.file)
	}
	fmt.Fprintf(&out, "\n%s\n", "| Scenario "+strings.Replace(tableHead, "\n", "\n|---", 1))
	for _, f := range p.figures {
		fmt.Fprintf(&out, "| `%s` | %s | %s | %s | %s | %s | %s |\n", f.scenario, f.title, f.weir, f.kafka, f.ratio, f.target, f.result)
	}
	out.WriteString("\nWhere the figures come from:\n\n")
	for _, r := range p.runs {
		fmt.Fprintf(&out, "- %s: `%s`\n", r.origin, strings.Join(r.scenarios, "`, `"))
	}
	return out.String() + "\n"
}

// publish puts the current rows in the page in place of the scenario's last ones, and redraws the charts.
func (b *bench) publish(scenario string) error {
	return updatePage(b.page, func(p *page) { p.replace(scenario, b.origin(), b.rows) })
}

func updatePage(path string, change func(*page)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, begins := strings.Cut(string(text), pageBegins)
	published, after, ends := strings.Cut(rest, pageEnds)
	if !begins || !ends {
		return fmt.Errorf("%s needs the lines %q and %q around its figures", path, pageBegins, pageEnds)
	}
	p := parsePage(published)
	change(&p)
	for _, c := range charts {
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), c.file), []byte(c.draw(p.figures)), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(before+pageBegins+p.String()+pageEnds+after), 0o600)
}
