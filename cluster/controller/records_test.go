package controller

import (
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
)

func TestRecordsChangeOnlyFromTheValueThatTheWriterSaw(t *testing.T) {
	const counts metadata.Kind[int] = "counts"
	m, empty := newMachine(nil, time.Time{}), metadata.Empty()
	m.begin(empty, time.Time{})
	first := []metadata.RecordChange{counts.Set(empty, "a", new(1))}
	if err := m.changeRecords(first, false); err != nil {
		t.Fatal(err)
	}
	rival := []metadata.RecordChange{counts.Set(empty, "b", new(2)), counts.Set(empty, "a", new(2))}
	for _, retry := range []bool{false, true} {
		if err := m.changeRecords(rival, retry); !errors.Is(err, errRecordChanged) || m.draft.Record("counts", "b") != nil {
			t.Errorf("a stale writer got %v, or left part of its work", err)
		}
	}
	if err := m.changeRecords(first, false); !errors.Is(err, errRecordChanged) {
		t.Errorf("a second writer of the same value got %v", err)
	}
	if err := m.changeRecords(first, true); err != nil {
		t.Errorf("a writer whose answer was lost got %v", err)
	}
}
