package metadata

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// MemoryStore is a Store for tests and simulation. It enforces etcd's default limits.
type MemoryStore struct {
	mu      sync.Mutex
	keys    map[string]KeyValue
	history [][]KeyValue  // history[r-1] holds the changes of revision r
	changed chan struct{} // closed and replaced at each commit
}

// NewMemoryStore returns an empty store.
func NewMemoryStore() *MemoryStore {
	return &MemoryStore{keys: map[string]KeyValue{}, changed: make(chan struct{})}
}

// Get implements Store.
func (s *MemoryStore) Get(ctx context.Context, prefix string) ([]KeyValue, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withPrefix(prefix), int64(len(s.history)), ctx.Err()
}

func (s *MemoryStore) withPrefix(prefix string) []KeyValue {
	var found []KeyValue
	for _, key := range slices.Sorted(maps.Keys(s.keys)) {
		if strings.HasPrefix(key, prefix) {
			found = append(found, s.keys[key])
		}
	}
	return found
}

// Commit implements Store.
func (s *MemoryStore) Commit(ctx context.Context, txn Txn) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if ops, size := max(len(txn.Ops), len(txn.Guards)), sizeOf(txn.Ops); ops > 128 || size > 3<<19 {
		return 0, fmt.Errorf("a transaction of %d operations and %d bytes is too large", ops, size)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, guard := range txn.Guards {
		if at := s.keys[guard.Key].Revision; at > guard.Revision || at < guard.Revision && !guard.AtMost {
			return 0, ErrConflict
		}
	}
	revision := int64(len(s.history)) + 1
	var changes []KeyValue
	for _, op := range txn.Ops {
		changes = s.apply(changes, op, revision)
	}
	if len(changes) == 0 {
		return revision - 1, nil
	}
	s.history = append(s.history, changes)
	close(s.changed)
	s.changed = make(chan struct{})
	return revision, nil
}

func (s *MemoryStore) apply(changes []KeyValue, op Op, revision int64) []KeyValue {
	if op.Value != nil {
		s.keys[op.Key] = KeyValue{Key: op.Key, Value: op.Value, Revision: revision}
		return append(changes, s.keys[op.Key])
	}
	var doomed []KeyValue
	if op.Prefix {
		doomed = s.withPrefix(op.Key)
	} else if old, ok := s.keys[op.Key]; ok {
		doomed = []KeyValue{old}
	}
	for _, old := range doomed {
		delete(s.keys, old.Key)
		changes = append(changes, KeyValue{Key: old.Key, Revision: revision, Deleted: true})
	}
	return changes
}

// Watch passes on every change after a revision, a transaction at a time, until ctx ends or each fails.
func (s *MemoryStore) Watch(ctx context.Context, after int64, each func([]KeyValue, int64) error) error {
	for {
		s.mu.Lock()
		history, changed := s.history, s.changed
		s.mu.Unlock()
		for ; after < int64(len(history)); after++ {
			if err := each(history[after], after+1); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
