package metadata

import (
	"fmt"
	"slices"
	"testing"
)

func TestRecordsOfAnyKindSurviveTheStore(t *testing.T) {
	const numbers, words = Kind[int]("numbers"), Kind[string]("words")
	store, image := NewMemoryStore(), Empty()
	commit := func(changes ...RecordChange) {
		t.Helper()
		draft := image.Edit()
		for _, c := range changes {
			draft.SetRecord(c.Kind, c.Name, c.New)
		}
		_, err := draft.Done().Diff(image).Commit(t.Context(), store, Guard{Key: ElectionKey}, image.Revision)
		if err == nil {
			image, err = Load(t.Context(), store)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	changes := []RecordChange{words.Set(image, "a/b", new("text"))}
	for i := range 3 * MaxTxnOps {
		changes = append(changes, numbers.Set(image, fmt.Sprint(i), &i))
	}
	commit(changes...)
	before := image
	commit(numbers.Set(image, "1", nil), numbers.Set(image, "2", new(-2)))

	if got := numbers.Changed(before, image); !slices.Equal(got, []string{"1", "2"}) || words.Changed(before, image) != nil {
		t.Errorf("changed: %q", got)
	}
	if word, err := words.Get(image, "a/b"); err != nil || *word != "text" {
		t.Errorf("a/b cannot be read: %v", err)
	}
	if gone, err := numbers.Get(image, "1"); err != nil || gone != nil || before.Record("numbers", "1") == nil {
		t.Errorf("a deletion shows in the wrong image: %v", err)
	}
	if got := len(numbers.Names(image)); got != 3*MaxTxnOps-1 {
		t.Errorf("%d numbers", got)
	}
	restored := 0
	for range image.recordOps(Empty()) {
		restored++
	}
	if restored != 3*MaxTxnOps {
		t.Errorf("a restore writes %d records", restored)
	}
}
