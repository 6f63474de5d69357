package differential

import (
	"regexp"
	"sync"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// difference is a place where weir means not to answer as Kafka does. The texts are Markdown.
type difference struct {
	when, kafka, weir, reason string
	// shows holds patterns for the mismatches that it causes, as "API/vN step: path is X, on Kafka Y".
	// Each must match at least once.
	shows []string
	// onThree holds those that need three nodes.
	onThree []string
	// withACLs shows it on the secured clusters, which have a test of their own.
	withACLs string
}

// judge sorts mismatches into deliberate ones and faults, and remembers which patterns it has used.
type judge struct {
	mu       sync.Mutex
	patterns []*regexp.Regexp
	seen     map[*regexp.Regexp]bool
}

func newJudge() *judge {
	j := &judge{seen: map[*regexp.Regexp]bool{}}
	if h.Target() == h.Kafka {
		return j
	}
	for _, d := range differences {
		patterns := d.shows
		if nodes() == 3 {
			patterns = append(patterns[:len(patterns):len(patterns)], d.onThree...)
		}
		for _, pattern := range patterns {
			j.patterns = append(j.patterns, regexp.MustCompile(pattern))
		}
		if d.withACLs != "" {
			pattern := regexp.MustCompile(d.withACLs)
			j.patterns, j.seen[pattern] = append(j.patterns, pattern), true
		}
	}
	return j
}

func (j *judge) unexplained(script string, found []mismatch) (faults []mismatch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, m := range found {
		line, deliberate := script+" "+m.String(), false
		for _, pattern := range j.patterns {
			if pattern.MatchString(line) {
				j.seen[pattern], deliberate = true, true
			}
		}
		if !deliberate {
			faults = append(faults, m)
		}
	}
	return faults
}

func (j *judge) unseen() (patterns []*regexp.Regexp) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, pattern := range j.patterns {
		if !j.seen[pattern] {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}
