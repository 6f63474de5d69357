package metadata

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/protocol"
)

// commitParallelism is how many transactions of a wave are in flight. etcd syncs them together.
const commitParallelism = 32

// Plan is the writes that turn one image into another, as waves of transactions. Those of a wave
// are independent, and a wave starts when the one before it has committed.
//
// A plan that stops half-way leaves valid metadata. A topic comes and goes in one transaction.
// Brokers are written after partitions, so a registration never shows before the loss of ISR places
// that it causes. The cluster key is last, so a half-restored store has no cluster ID.
type Plan [][][]Op

// Diff plans the writes from prev to m. It leaves out the election key.
func (m *Image) Diff(prev *Image) Plan {
	var deletions, topics, overflow, rest [][]Op // each element is atomic
	for before, after := range m.ChangedTopics(prev) {
		if after == nil {
			deletions = append(deletions, []Op{{Key: topicKey(before.ID), Prefix: true}, m.tombstoneOp(before.ID)})
			continue
		}
		whole, pages := topicOps(before, after)
		if parts := pack(singly(whole)); len(parts) > 0 {
			topics, overflow = append(topics, parts[0]), append(overflow, parts[1:]...)
		}
		topics = append(topics, singly(pages)...)
	}
	tombstones := m.tombstones.changedKeys(&prev.tombstones, identical)
	slices.SortFunc(tombstones, protocol.TopicID.Compare)
	for _, id := range tombstones {
		if prev.TopicByID(id) == nil {
			topics = append(topics, []Op{m.tombstoneOp(id)})
		}
	}
	configs := m.configs.changedKeys(&prev.configs, maps.Equal)
	slices.Sort(configs)
	for _, key := range configs {
		values, ok := m.configs.get(key)
		topics = append(topics, []Op{putOrDelete(key, values, ok)})
	}
	topics = slices.AppendSeq(topics, m.recordOps(prev))
	rest = singly(slices.Concat(nodeOps(nodePrefix, prev.Nodes, m.Nodes), nodeOps(brokerPrefix, prev.Brokers, m.Brokers)))
	if !reflect.DeepEqual(prev.Cluster, m.Cluster) {
		rest = append(rest, []Op{{Key: ClusterKey, Value: encodeJSON(m.Cluster)}})
	}

	if all := pack(slices.Concat(deletions, topics, overflow, rest)); len(all) <= 1 {
		return slices.Collect(slices.Chunk(all, 1))
	}
	return slices.AppendSeq(Plan{pack(deletions), pack(topics)}, slices.Chunk(pack(slices.Concat(overflow, rest)), 1))
}

// topicOps returns the writes that belong together, which are the topic's own record and the pages
// that gain partitions, and then the other changed pages.
func topicOps(before, after *Topic) (whole, pages []Op) {
	if before == nil || before.GrowTo != after.GrowTo || before.Mirror != after.Mirror || !maps.Equal(before.Configs, after.Configs) {
		whole = append(whole, Op{Key: topicKey(after.ID), Value: encodeTopic(after)})
	}
	old := valueOr(before, Topic{}).Partitions
	for first := 0; first < len(after.Partitions); first += pageSize {
		end := min(first+pageSize, len(after.Partitions))
		grown := end > len(old)
		if !grown && slices.Equal(old[first:end], after.Partitions[first:end]) {
			continue
		}
		op := Op{Key: pageKey(after.ID, first/pageSize), Value: encodePage(after.Partitions[first:end])}
		if grown {
			whole = append(whole, op)
		} else {
			pages = append(pages, op)
		}
	}
	return whole, pages
}

func (m *Image) tombstoneOp(id protocol.TopicID) Op {
	number, ok := m.tombstones.get(id)
	return putOrDelete(tombstonePrefix+id.String(), number, ok)
}

func nodeOps[T any](prefix string, before, after map[int32]*T) []Op {
	ids := appendChangedKeys(nil, before, after, identical)
	slices.Sort(ids)
	var ops []Op
	for _, id := range ids {
		ops = append(ops, putOrDelete(nodeKey(prefix, id), after[id], after[id] != nil))
	}
	return ops
}

func putOrDelete(key string, record any, present bool) Op {
	if !present {
		return Op{Key: key}
	}
	return Op{Key: key, Value: encodeJSON(record)}
}

func singly(ops []Op) [][]Op { return slices.Collect(slices.Chunk(ops, 1)) }

// pack fills transactions with units, in order, and never splits a unit.
func pack(units [][]Op) [][]Op {
	var txns [][]Op
	size := 0
	for _, unit := range units {
		last := len(txns) - 1
		if last < 0 || len(txns[last])+len(unit) > MaxTxnOps || size+sizeOf(unit) > MaxTxnBytes {
			txns, last, size = append(txns, nil), last+1, 0
		}
		txns[last] = append(txns[last], unit...)
		size += sizeOf(unit)
	}
	return txns
}

func sizeOf(ops []Op) int {
	size := 0
	for _, op := range ops {
		size += 2*len(op.Key) + len(op.Value) // A key is sent in its guard too.
	}
	return size
}

// Commit writes the plan and returns the revision of its last write, or readAt if it has none.
// Each transaction requires fence to hold, and its keys not to have changed since readAt.
func (p Plan) Commit(ctx context.Context, store Store, fence Guard, readAt int64) (int64, error) {
	var mu sync.Mutex
	latest := readAt
	commit := func(ctx context.Context, ops []Op) error {
		guards := append(make([]Guard, 0, len(ops)+1), fence)
		for _, op := range ops {
			guards = append(guards, Guard{Key: op.Key, Revision: readAt, AtMost: true})
		}
		revision, err := store.Commit(ctx, Txn{Guards: guards, Ops: ops})
		mu.Lock()
		defer mu.Unlock()
		latest = max(latest, revision)
		return err
	}
	for _, wave := range p {
		if err := commitWave(ctx, wave, commit); err != nil {
			return 0, err
		}
	}
	return latest, nil
}

// commitWave starts no goroutine for a lone transaction, which lets a simulator replay it.
func commitWave(ctx context.Context, wave [][]Op, commit func(context.Context, []Op) error) error {
	if len(wave) == 1 {
		return commit(ctx, wave[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(commitParallelism)
	for _, ops := range wave {
		group.Go(func() error { return commit(ctx, ops) })
	}
	return group.Wait()
}
