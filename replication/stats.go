package replication

import (
	"sync/atomic"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// Traffic is what has passed through this node's replicas since it started.
type Traffic struct {
	MessagesIn, BytesIn, BytesOut           int64
	ReplicationBytesIn, ReplicationBytesOut int64
}

func (t *Traffic) add(more Traffic) {
	t.MessagesIn += more.MessagesIn
	t.BytesIn += more.BytesIn
	t.BytesOut += more.BytesOut
	t.ReplicationBytesIn += more.ReplicationBytesIn
	t.ReplicationBytesOut += more.ReplicationBytesOut
}

// meter counts one topic's traffic. Its replicas share it. A nil meter counts nothing.
type meter struct {
	messagesIn, bytesIn, bytesOut           atomic.Int64
	replicationBytesIn, replicationBytesOut atomic.Int64
}

// meterFor keeps a topic's meter from one image to the next.
func (m *Manager) meterFor(before *Topic) *meter {
	switch {
	case before != nil:
		return before.meter
	case m.options.Config.Web().MetricsAddress != config.NoAddress:
		return new(meter)
	}
	return nil
}

// appends is what a replica has taken and not yet added to its meter. Partition.mu guards it, which an
// append holds anyway: producers on different cores would contend for the meter.
type appends struct{ messages, bytes int64 }

func (a *appends) add(batch protocol.Batch) {
	if a.bytes += int64(len(batch)); !batch.IsControl() {
		a.messages += int64(batch.RecordCount())
	}
}

// publishAppends needs mu held.
func (p *Partition) publishAppends() {
	if p.meter != nil && p.appends.bytes > 0 {
		p.meter.messagesIn.Add(p.appends.messages)
		p.meter.bytesIn.Add(p.appends.bytes)
		p.appends = appends{}
	}
}

// publishAppends brings the meter of a topic that is being removed up to date.
func (t *Topic) publishAppends() {
	for _, p := range t.replicas {
		if p != nil {
			p.measure(new(Stats))
		}
	}
}

func (m *meter) replicated(bytes int) {
	if m != nil {
		m.replicationBytesIn.Add(int64(bytes))
	}
}

// CountSent notes record bytes that leave for a follower or a consumer.
func (p *Partition) CountSent(bytes int, toFollower bool) {
	if !toFollower {
		p.served.Add(int64(bytes))
	}
	switch {
	case p.meter == nil:
	case toFollower:
		p.meter.replicationBytesOut.Add(int64(bytes))
	default:
		p.meter.bytesOut.Add(int64(bytes))
	}
}

func (m *meter) read() Traffic {
	if m == nil {
		return Traffic{}
	}
	return Traffic{m.messagesIn.Load(), m.bytesIn.Load(), m.bytesOut.Load(), m.replicationBytesIn.Load(), m.replicationBytesOut.Load()}
}

// TopicStats describes this node's replicas of a topic.
type TopicStats struct {
	Name string
	Traffic
	SizeBytes int64
}

// Stats describes this node's replicas.
type Stats struct {
	Traffic                     // of deleted topics too
	Topics         []TopicStats // in no order
	SizeBytes      int64
	MaxFollowerLag int64 // records by which the slowest follower of a partition led here is behind
	MaxUnstable    int64 // records that an open transaction hides from read_committed consumers
}

// Stats visits every replica.
func (m *Manager) Stats() (stats Stats) {
	for _, topic := range m.topics.list() {
		own, hosted := TopicStats{Name: topic.Name}, false
		for _, p := range topic.replicas {
			if p != nil {
				own.SizeBytes, hosted = own.SizeBytes+p.log.Size(), true
				p.measure(&stats)
			}
		}
		if own.Traffic = topic.meter.read(); hosted {
			stats.SizeBytes, stats.Topics = stats.SizeBytes+own.SizeBytes, append(stats.Topics, own)
		}
	}
	// Under the lock, each topic counts either here or among the retired, so the total never falls.
	m.topics.mu.RLock()
	defer m.topics.mu.RUnlock()
	stats.Traffic = m.topics.retired
	for _, topic := range m.topics.byID {
		stats.add(topic.meter.read())
	}
	return stats
}

func (p *Partition) measure(stats *Stats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publishAppends()
	if p.leading == nil {
		return
	}
	offsets := p.log.Offsets()
	stats.MaxUnstable = max(stats.MaxUnstable, offsets.HighWatermark-offsets.LastStable)
	for _, f := range p.leading.followers {
		if f.synced >= 0 {
			stats.MaxFollowerLag = max(stats.MaxFollowerLag, offsets.End-f.synced)
		}
	}
}
