package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// Outcomes, as go test names them.
const passed, failed, skipped = "pass", "fail", "skip"

// result is the outcome of a test or subtest, or of a whole suite if test is empty.
type result struct {
	suite, test, outcome string
	seconds              float64
}

// event is one line of go test -json.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// collect reads events to their end. It writes a line for each suite, and the output of what fails.
func collect(events io.Reader, progress io.Writer) ([]result, error) {
	var results []result
	unfinished := map[string][]string{} // output, by package and test
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return results, nil
		} else if err != nil {
			return results, err
		}
		key := e.Package + " " + e.Test
		switch e.Action {
		case "build-output":
			fmt.Fprint(progress, e.Output)
		case "output":
			if !strings.HasPrefix(e.Output, "=== ") {
				unfinished[key] = append(unfinished[key], e.Output)
			}
		case passed, failed, skipped:
			if e.Action == failed {
				// A failed suite also shows the tests that a panic or a timeout cut short.
				for _, name := range slices.Sorted(maps.Keys(unfinished)) {
					if name == key || e.Test == "" && strings.HasPrefix(name, key) {
						fmt.Fprint(progress, strings.Join(unfinished[name], ""))
					}
				}
			} else if e.Action == passed && e.Test == "" {
				fmt.Fprintf(progress, "ok  \t%s\t%.1fs\n", e.Package, e.Elapsed)
			}
			delete(unfinished, key)
			results = append(results, result{path.Base(e.Package), e.Test, e.Action, e.Elapsed})
		}
	}
}
