package metadata

import (
	"hash/maphash"
	"iter"
	"maps"
)

const shardCount = 256

var shardSeed = maphash.MakeSeed()

// shardedMap is a copy-on-write map. A copy shares every shard, and a write clones only the shard
// that it touches, so changing and comparing versions costs far less than their size.
// Iteration order is random.
type shardedMap[K comparable, V any] struct {
	table *shardTable[K, V] // nil until the first write
	size  int
}

type shardTable[K comparable, V any] struct {
	owner  *editToken
	shards [shardCount]*shard[K, V]
}

func (t *shardTable[K, V]) at(i uint64) *shard[K, V] {
	if t == nil {
		return nil
	}
	return t.shards[i]
}

type shard[K comparable, V any] struct {
	owner   *editToken // the one edit that may change entries in place
	entries map[K]V
}

// editToken has a size so that each one has its own address.
type editToken struct{ _ byte }

func shardOf[K comparable](key K) uint64 { return maphash.Comparable(shardSeed, key) % shardCount }

func (s *shard[K, V]) all() map[K]V {
	if s == nil {
		return nil
	}
	return s.entries
}

func (m *shardedMap[K, V]) get(key K) (V, bool) {
	value, ok := m.table.at(shardOf(key)).all()[key]
	return value, ok
}

func (m *shardedMap[K, V]) writable(owner *editToken, key K) map[K]V {
	if old := m.table; old == nil || old.owner != owner {
		if m.table = (&shardTable[K, V]{owner: owner}); old != nil {
			m.table.shards = old.shards
		}
	}
	slot := &m.table.shards[shardOf(key)]
	if *slot == nil || (*slot).owner != owner {
		entries := make(map[K]V, len((*slot).all())+1)
		maps.Copy(entries, (*slot).all())
		*slot = &shard[K, V]{owner: owner, entries: entries}
	}
	return (*slot).entries
}

func (m *shardedMap[K, V]) put(owner *editToken, key K, value V) {
	entries := m.writable(owner, key)
	m.size -= len(entries)
	entries[key] = value
	m.size += len(entries)
}

func (m *shardedMap[K, V]) remove(owner *editToken, key K) {
	if _, ok := m.get(key); ok {
		delete(m.writable(owner, key), key)
		m.size--
	}
}

func (m *shardedMap[K, V]) keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		for i := range uint64(shardCount) {
			for key := range m.table.at(i).all() {
				if !yield(key) {
					return
				}
			}
		}
	}
}

// changedKeys returns the keys that only one of the maps has, or whose values are not the same.
func (m *shardedMap[K, V]) changedKeys(prev *shardedMap[K, V], same func(a, b V) bool) []K {
	var changed []K
	for i := uint64(0); i < shardCount && m.table != prev.table; i++ {
		if before, after := prev.table.at(i), m.table.at(i); before != after {
			changed = appendChangedKeys(changed, before.all(), after.all(), same)
		}
	}
	return changed
}

func appendChangedKeys[K comparable, V any](dst []K, before, after map[K]V, same func(a, b V) bool) []K {
	for key, value := range after {
		if old, ok := before[key]; !ok || !same(old, value) {
			dst = append(dst, key)
		}
	}
	for key := range before {
		if _, ok := after[key]; !ok {
			dst = append(dst, key)
		}
	}
	return dst
}

func identical[V comparable](a, b V) bool { return a == b }
