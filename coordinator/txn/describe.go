package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// Description is the state of one transactional ID.
type Description struct {
	TransactionalID string
	Producer
	State      kmsg.TransactionState
	TimeoutMs  int32
	StartMs    int64                     // -1 before the epoch's first transaction
	Partitions []protocol.TopicPartition // once it is decided, those still without a marker; read only
}

// Filter selects transactional IDs. A nil field lets all through.
type Filter struct {
	States      map[kmsg.TransactionState]bool
	ProducerIDs map[int64]bool
	OlderThan   *time.Duration // since the latest transaction began
	Pattern     *coordinator.Pattern
}

func (f *Filter) matches(e *entry, now time.Time) bool {
	return (f.States == nil || f.States[e.state]) &&
		(f.ProducerIDs == nil || f.ProducerIDs[e.ID]) &&
		(f.OlderThan == nil || now.Sub(time.UnixMilli(e.startMs)) > *f.OlderThan)
}

// keepNamed applies the pattern. That can be slow, so it is done outside the shard.
func (f *Filter) keepNamed(found []Description) []Description {
	return slices.DeleteFunc(found, func(d Description) bool { return f.Pattern != nil && !f.Pattern.Matches(d.TransactionalID) })
}

func (m *machine) describe(id string) (Description, error) {
	e := m.entries[id]
	if e == nil {
		return Description{}, kerr.TransactionalIDNotFound
	}
	return m.description(e), nil
}

func (m *machine) description(e *entry) Description {
	d := Description{TransactionalID: e.id, Producer: e.Producer, State: e.state, TimeoutMs: e.timeoutMs, StartMs: e.startMs, Partitions: e.partitions}
	if end := m.endings[e.id]; end != nil {
		d.Partitions = end.unmarked
	}
	return d
}

func (m *machine) appendMatching(dst []Description, filter *Filter) []Description {
	for _, id := range m.sortedIDs(func(e *entry) bool { return filter.matches(e, m.host.Now()) }) {
		dst = append(dst, m.description(m.entries[id]))
	}
	return dst
}
