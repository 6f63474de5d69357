package replication

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/producers"
)

const firstFetchFromFollowers = 11

var blankResult = kmsg.NewFetchResponseTopicPartition()

// read fills a with what the entry's partition has for the reader. A trial read is not sent, and
// goes on from the one before it.
func (f *Fetch) read(e *sessionPartition, a *answer, maxBytes int, atLeastOne, trial bool, now time.Time, fx *effects) {
	a.FetchResponseTopicPartition, a.entry = blankResult, e
	a.Partition, a.HighWatermark = e.request.index, -1
	a.from, a.to = len(f.spans), len(f.spans)
	a.next, maxBytes = e.request.offset, min(maxBytes, int(e.request.maxBytes))
	if trial && e.available > 0 {
		a.next, maxBytes, atLeastOne = e.measuredTo, maxBytes-e.available, false
	}
	var grant readGrant
	err := f.locate(e, func(p *Partition) (err error) {
		grant, err = p.admitRead(&f.reader, &e.request, a, now, fx)
		return err
	})
	if err == nil && a.next < grant.upto {
		err = f.readRecords(e, a, grant, maxBytes, atLeastOne)
		if err == nil && grant.throttled && !trial {
			f.manager.leaderThrottle.charge(a.bytes, f.manager.Config().LeaderReplicationThrottledRate, now)
		}
	}
	if err == nil {
		return
	}
	a.ErrorCode, a.urgent = protocol.CodeOf(err), true
	switch a.ErrorCode {
	case kerr.UnknownTopicOrPartition.Code, kerr.UnknownTopicID.Code, kerr.TopicAuthorizationFailed.Code:
		a.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	case kerr.OffsetOutOfRange.Code:
		if f.session.follower {
			return // It needs the offsets to find its place.
		}
	}
	a.HighWatermark, a.LastStableOffset, a.LogStartOffset = -1, -1, -1
}

// locate calls use with the entry's replica, looking it up anew if the one it had has closed.
func (f *Fetch) locate(e *sessionPartition, use func(*Partition) error) error {
	if e.partition != nil {
		if err := use(e.partition); !errors.Is(err, errClosed) {
			return err
		}
	}
	p, err := f.find(e.topic, e.request.index)
	if e.watch(p); err != nil {
		return err
	}
	if err := use(p); !errors.Is(err, errClosed) {
		return err
	}
	return p.CheckLeader(-1)
}

// find goes by name once a session has seen its topic, as Kafka does, so that the reader can tell a
// deleted topic from a recreated one.
func (f *Fetch) find(t *sessionTopic, index int32) (*Partition, error) {
	topic := f.manager.Topic(t.ref)
	if topic != nil {
		t.knownAs = topic.Name
	}
	switch name := cmp.Or(t.knownAs, t.ref.Name); {
	case (name != "" || !t.ref.ByID) && !f.session.readable.Includes(name):
		return nil, kerr.TopicAuthorizationFailed
	case topic != nil || t.knownAs == "" || f.unsure:
	case f.manager.Topic(TopicRef{Name: t.knownAs}).Has(index):
		return nil, kerr.InconsistentTopicID
	default:
		return nil, kerr.UnknownTopicOrPartition
	}
	return topic.Locate(t.ref, index, f.unsure)
}

var errClosed = errors.New("the replica has closed")

func (f *Fetch) readRecords(e *sessionPartition, a *answer, grant readGrant, maxBytes int, atLeastOne bool) error {
	p, from := e.partition, a.next
	if a.more = true; maxBytes <= 0 && !atLeastOne {
		return nil
	}
	spans, next, err := p.log.Read(from, grant.upto, max(maxBytes, 0), atLeastOne, f.spans)
	if err != nil {
		return err
	}
	var aborted []producers.Aborted
	if f.readCommitted && !f.session.follower && len(spans) > a.from {
		aborted, err = p.log.AbortedInRead(from, next)
	}
	// The log was read without the partition's lock. If a truncation came between, the bytes may
	// be from another leader's history.
	if p.truncations.Load() != grant.truncations {
		err = kerr.NotLeaderForPartition
	}
	if err != nil {
		protocol.ReleaseSpans(spans[a.from:])
		f.spans = spans[:a.from]
		return err
	}
	f.spans, a.to, a.next, a.more = spans, len(spans), next, next < grant.upto
	a.bytes = protocol.SpansLen(spans[a.from:])
	for _, t := range aborted {
		a.AbortedTransactions = append(a.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: t.ProducerID, FirstOffset: t.FirstOffset})
	}
	return nil
}

// readGrant is permission to read a partition. The zero value allows nothing.
type readGrant struct {
	upto        int64
	truncations uint32
	throttled   bool
}

// admitRead checks a reader's position, notes a follower's progress, and fills in a's offsets.
func (p *Partition) admitRead(who *reader, at *position, a *answer, now time.Time, fx *effects) (readGrant, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed != nil {
		return readGrant{}, errClosed
	}
	if err := p.checkFetcher(who, at); err != nil {
		return readGrant{}, err
	}
	offsets := p.log.Offsets()
	a.setOffsets(offsets)
	if at.lastEpoch >= 0 && p.leading != nil && at.offset >= offsets.Start {
		epoch, end := p.endOfEpochFor(who, at)
		if end < 0 {
			return readGrant{}, kerr.OffsetOutOfRange
		}
		if epoch < at.lastEpoch || end < at.offset {
			a.DivergingEpoch.Epoch, a.DivergingEpoch.EndOffset, a.urgent = epoch, end, true
			return readGrant{}, nil
		}
	}
	if at.offset < offsets.Start || at.offset > offsets.End {
		if p.leading == nil {
			// Only the leader can tell, and a false OFFSET_OUT_OF_RANGE makes a consumer reset.
			return readGrant{}, kerr.NotLeaderForPartition
		}
		return readGrant{}, kerr.OffsetOutOfRange
	}
	if who.replicaID >= 0 {
		return p.admitFollower(who, at, a, offsets, now, fx)
	}
	if a.PreferredReadReplica = p.nearerReplica(who, at.offset); a.PreferredReadReplica >= 0 {
		a.urgent = true
		return readGrant{}, nil
	}
	if who.readCommitted {
		a.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	return readGrant{upto: visibleEnd(offsets, who.readCommitted), truncations: p.truncations.Load()}, nil
}

// endOfEpochFor returns how far the reader's last epoch goes here, or -1 if it must start afresh.
// A follower keeps what lies below, and its producer state, so it gets only what this log can vouch for.
func (p *Partition) endOfEpochFor(who *reader, at *position) (epoch int32, end int64) {
	switch {
	case who.replicaID < 0:
		return p.log.EndOfEpoch(at.lastEpoch)
	case at.offset == p.log.Offsets().Start && p.log.EpochAt(at.offset-1) != at.lastEpoch:
		return -1, -1
	default:
		return p.log.ProvenEndOfEpoch(at.lastEpoch)
	}
}

func (a *answer) setOffsets(offsets storage.Offsets) {
	a.HighWatermark, a.LastStableOffset, a.LogStartOffset = offsets.HighWatermark, offsets.LastStable, offsets.Start
}

func (p *Partition) checkFetcher(who *reader, at *position) error {
	if who.replicaID == -1 && who.version >= firstFetchFromFollowers && p.following != nil && p.manager.Config().RackAwareReplicaSelector &&
		slices.Contains(p.state.ISR, p.manager.self) {
		return p.checkEpoch(at.leaderEpoch)
	}
	return p.checkReader(at.leaderEpoch, who.replicaID)
}

// admitFollower takes the follower's fetch offset as its word that it has synced all below it.
func (p *Partition) admitFollower(who *reader, at *position, a *answer, offsets storage.Offsets, now time.Time, fx *effects) (readGrant, error) {
	l, v := p.leading, p.manager.view.Load()
	f := l.follower(who.replicaID)
	switch {
	case f == nil && at.leaderEpoch >= 0:
		return readGrant{}, kerr.UnknownLeaderEpoch // It may have heard of a reassignment first.
	case f == nil || who.brokerEpoch < f.brokerEpoch:
		return readGrant{}, kerr.NotLeaderForPartition
	}
	if f.synced != at.offset || f.start != at.start || f.brokerEpoch != who.brokerEpoch {
		if at.offset < f.synced {
			// This may be a request that the follower gave up on. Its live session would not repeat its position.
			p.markWatchers(followers, fx)
		}
		f.synced, f.start, f.brokerEpoch = at.offset, at.start, who.brokerEpoch
		if !f.holdsWatermark {
			l.considerJoining(f, offsets.HighWatermark, now, v)
			p.sendProposal(now)
			p.unsettle()
		}
		p.advance(fx)
		a.setOffsets(p.log.Offsets())
	}
	// DeleteRecords waits for followers to move their start, and consumers for their watermark.
	a.urgent = at.start < offsets.Start && a.entry.start != offsets.Start ||
		v.config.RackAwareReplicaSelector && a.entry.highWatermark != a.HighWatermark
	grant := readGrant{upto: offsets.End, truncations: p.truncations.Load()}
	grant.throttled = !f.holdsWatermark && p.Config().LeaderThrottled.Contains(p.id.Index, p.manager.self)
	if grant.throttled && now.Before(p.manager.leaderThrottle.openAt(v.config.LeaderReplicationThrottledRate)) {
		a.more = true
		return readGrant{}, nil
	}
	f.offered = offsets.End
	return grant, nil
}

// nearerReplica returns an in-sync follower in the consumer's rack that holds offset, or -1 (KIP-392).
func (p *Partition) nearerReplica(who *reader, offset int64) int32 {
	if who.rack == "" || p.leading == nil {
		return -1
	}
	v := p.manager.view.Load()
	if !v.config.RackAwareReplicaSelector || who.rack == v.config.BrokerRack {
		return -1
	}
	nearest, furthestEnd := int32(-1), int64(-1)
	for _, f := range p.leading.followers {
		broker := v.image.Brokers[f.id]
		if broker != nil && broker.Rack == who.rack && slices.Contains(p.state.ISR, f.id) &&
			f.start <= offset && offset <= f.synced && f.synced > furthestEnd {
			nearest, furthestEnd = f.id, f.synced
		}
	}
	return nearest
}
