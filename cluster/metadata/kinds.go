package metadata

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Kind is a family of named records that the controller stores without understanding them, such as
// ACLs. The package that owns T declares it, with a name that has no slash:
//
//	const Mirrors metadata.Kind[Mirror] = "mirrors"
//
// Records are stored as JSON. Images, backups and restores keep those of every kind, known or not.
type Kind[T any] string

// RecordChange replaces one record, provided that it still has the value Old. nil stands for none.
type RecordChange struct {
	Kind, Name string
	Old, New   []byte
}

// recordTable holds one kind's values as stored. Images share it until one of them changes.
type recordTable struct {
	owner  *editToken
	values shardedMap[string, []byte]
}

var noRecords shardedMap[string, []byte]

func (m *Image) recordsOf(kind string) *shardedMap[string, []byte] {
	if m == nil || m.records[kind] == nil {
		return &noRecords
	}
	return &m.records[kind].values
}

// Record returns a record's value as stored, or nil.
func (m *Image) Record(kind, name string) []byte {
	value, _ := m.recordsOf(kind).get(name)
	return value
}

// RecordCount returns how many records of a kind there are.
func (m *Image) RecordCount(kind string) int { return m.recordsOf(kind).size }

// NameOf derives a short name from the value that identifies a record.
func NameOf(identity any) string {
	sum := sha256.Sum256(encodeJSON(identity)[1:])
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Get returns the record with that name, or nil.
func (k Kind[T]) Get(image *Image, name string) (*T, error) {
	value := image.Record(string(k), name)
	record, err := decodeJSON[T](KeyValue{Value: value, Deleted: value == nil})
	if err != nil {
		return nil, fmt.Errorf("cannot read metadata key %q: %w", recordKey(string(k), name), err)
	}
	return record, nil
}

// Names returns the name of every record, in order.
func (k Kind[T]) Names(image *Image) []string {
	return slices.Sorted(image.recordsOf(string(k)).keys())
}

// Changed returns, in order, the names of the records that differ between two images. prev may be
// nil. The cost follows the changes, not the number of records.
func (k Kind[T]) Changed(prev, image *Image) []string { return changedRecords(string(k), prev, image) }

// Set returns the change that gives a record in image a new value, or with nil deletes it.
func (k Kind[T]) Set(image *Image, name string, record *T) RecordChange {
	change := RecordChange{Kind: string(k), Name: name, Old: image.Record(string(k), name)}
	if record != nil {
		change.New = encodeJSON(record)
	}
	return change
}

func changedRecords(kind string, prev, image *Image) []string {
	before, after := prev.recordsOf(kind), image.recordsOf(kind)
	if before == after {
		return nil
	}
	names := after.changedKeys(before, bytes.Equal)
	slices.Sort(names)
	return names
}

// SetRecord stores a value, or with nil deletes the record.
func (d *Draft) SetRecord(kind, name string, value []byte) {
	table := d.records[kind]
	if table == nil || table.owner != d.token {
		table = &recordTable{owner: d.token, values: *d.recordsOf(kind)}
		tables := map[string]*recordTable{}
		maps.Copy(tables, d.records)
		tables[kind], d.records = table, tables
	}
	if value == nil {
		table.values.remove(d.token, name)
	} else {
		table.values.put(d.token, name, value)
	}
}

func recordKey(kind, name string) string { return recordPrefix + kind + "/" + name }

func (d *Draft) applyRecord(kv KeyValue, path string) {
	if kind, name, _ := strings.Cut(path, "/"); kv.Deleted {
		d.SetRecord(kind, name, nil)
	} else {
		d.SetRecord(kind, name, kv.Value)
	}
}

// recordOps yields the writes that turn prev's records into m's, which descends from it.
func (m *Image) recordOps(prev *Image) iter.Seq[[]Op] {
	return func(yield func([]Op) bool) {
		for _, kind := range slices.Sorted(maps.Keys(m.records)) {
			for _, name := range changedRecords(kind, prev, m) {
				if !yield([]Op{{Key: recordKey(kind, name), Value: m.Record(kind, name)}}) {
					return
				}
			}
		}
	}
}
