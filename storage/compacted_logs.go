package storage

import (
	"maps"
	"slices"
	"sync"
)

// compactedLogs spares the cleaner a walk over every log. Its lock is taken last.
type compactedLogs struct {
	mu     sync.Mutex
	logs   map[*Log]struct{}
	sorted []*Log // nil when out of date
}

// update lists or unlists l, whose lock the caller holds.
func (c *compactedLogs) update(l *Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	compacted := l.config != nil && l.config.Compact && l.removal == nil
	if _, listed := c.logs[l]; listed == compacted {
		return
	}
	if c.sorted = nil; !compacted {
		delete(c.logs, l)
		return
	}
	if c.logs == nil {
		c.logs = map[*Log]struct{}{}
	}
	c.logs[l] = struct{}{}
}

// CompactedLogs returns the logs whose settings ask for compaction, by ID. The slice is shared.
func (s *Store) CompactedLogs() []*Log {
	c := &s.compacted
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sorted == nil {
		c.sorted = slices.SortedFunc(maps.Keys(c.logs), compareLogs)
	}
	return c.sorted
}
