package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A test enters the tables through its name.
var (
	// .../Produce/v7
	apiVersionName = regexp.MustCompile(`/([A-Z][A-Za-z]+)/v(\d+)$`)
	// .../3-nodes/kcat/...
	clientName = regexp.MustCompile(`/(1-node|3-nodes)/(java(?:-[\d.]+)?|confluent-kafka|kcat|franz-go|sarama(?:-newest)?|kafka-go|kafkajs|kafka-python|spring)(/|$)`)
)

// tally counts results by outcome.
type tally map[string]int

// verdict sums a tally up in one word.
func (t tally) verdict() string {
	switch {
	case t[failed] > 0:
		return "FAIL"
	case t[passed] > 0:
		return "pass"
	default:
		return "-"
	}
}

// grid holds a tally for each row and column.
type grid[Column comparable] map[string]map[Column]tally

func (g grid[Column]) add(row string, column Column, outcome string) {
	if g[row] == nil {
		g[row] = map[Column]tally{}
	}
	if g[row][column] == nil {
		g[row][column] = tally{}
	}
	g[row][column][outcome]++
}

func summarize(results []result, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	writeAPIs(results, table)
	writeClients(results, table)
	total := writeSuites(results, table)
	fmt.Fprintf(table, "\n%d passed, %d failed, %d skipped\n", total[passed], total[failed], total[skipped])
	if total[passed]+total[failed] == 0 {
		return errors.Join(errors.New("no test ran"), table.Flush())
	}
	return table.Flush()
}

func writeAPIs(results []result, table io.Writer) {
	apis, newest := grid[int]{}, 0
	for _, r := range results {
		if match := apiVersionName.FindStringSubmatch(r.test); match != nil {
			if version, err := strconv.Atoi(match[2]); err == nil {
				apis.add(match[1], version, r.outcome)
				newest = max(newest, version)
			}
		}
	}
	if len(apis) == 0 {
		return
	}
	fmt.Fprint(table, "\nAPI")
	for version := range newest + 1 {
		fmt.Fprintf(table, "\tv%d", version)
	}
	for _, api := range slices.Sorted(maps.Keys(apis)) {
		fmt.Fprint(table, "\n", api)
		for version := range newest + 1 {
			fmt.Fprint(table, "\t", apis[api][version].verdict())
		}
	}
	fmt.Fprintln(table)
}

func writeClients(results []result, table io.Writer) {
	clients := grid[string]{}
	for _, r := range results {
		if match := clientName.FindStringSubmatch(r.test); match != nil {
			clients.add(match[2], match[1], r.outcome)
		}
	}
	if len(clients) > 0 {
		fmt.Fprintln(table, "\nClient\t1 node\t3 nodes")
	}
	for _, client := range slices.Sorted(maps.Keys(clients)) {
		fmt.Fprintf(table, "%s\t%s\t%s\n", client, clients[client]["1-node"].verdict(), clients[client]["3-nodes"].verdict())
	}
}

// writeSuites counts tests that have no subtests, or that failed although their subtests did not.
func writeSuites(results []result, table io.Writer) (total tally) {
	total = tally{}
	fmt.Fprintln(table, "\nSuite\tResult\tPassed\tFailed\tSkipped\tSeconds")
	for _, suite := range results {
		if suite.test != "" || suite.outcome == skipped {
			continue
		}
		counts := tally{}
		for _, r := range results {
			explained := func(sub result) bool {
				return sub.suite == r.suite && strings.HasPrefix(sub.test, r.test+"/") && (r.outcome != failed || sub.outcome == failed)
			}
			if r.suite == suite.suite && r.test != "" && !slices.ContainsFunc(results, explained) {
				counts[r.outcome]++
			}
		}
		if suite.outcome == failed {
			counts[failed] = max(counts[failed], 1) // It may not have compiled, or timed out.
		}
		for outcome, count := range counts {
			total[outcome] += count
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%.0f\n", suite.suite, counts.verdict(), counts[passed], counts[failed], counts[skipped], suite.seconds)
	}
	return total
}
