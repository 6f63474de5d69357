package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAScenarioReplacesOnlyItsOwnFiguresAndTheWorstComeFirst(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(path, []byte("before\n"+pageBegins+pageEnds+"after\n"), 0o600))
	rate := func(title string, weir float64) row {
		return row{title: title, unit: perSecond, weir: spread{weir}, kafka: spread{10}, target: times(2)}
	}
	publish := func(scenario, origin string, rows ...row) {
		require.NoError(t, updatePage(path, func(p *page) { p.replace(scenario, origin, rows) }))
	}
	publish("a", "first", rate("old", 1))
	publish("b", "first", row{title: "alone", unit: seconds, weir: spread{1}, target: under(2)}, rate("fast", 300), rate("x<y", 15))
	publish("c", "first", rate("slow", 5))
	publish("a", "second", rate("new", 20))

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Regexp(t, `(?s)^before\n.*Of 4 figures with a ratio, 2 are at least 2× and 1 are under 1×. Of 5 with a target, 2 miss it.*`+
		`slow.*x<y.*new.*fast.*alone.*first: .b., .c.\n- second: .a.\n.*after\n$`, string(text))
	require.NotContains(t, string(text), "old")

	drawn, err := os.ReadFile(filepath.Join(filepath.Dir(path), "performance-shortfalls.svg"))
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(drawn, &svg))
	require.Subset(t, svg.Texts, []string{"c: slow: records per second", "b: x<y: records per second"})
	require.NotContains(t, svg.Texts, "b: fast: records per second")
}
