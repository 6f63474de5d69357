package share

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// prepareFetch lists the session's partitions, starting from a different one each time so that none starves.
func (r *Request) prepareFetch(req *kmsg.ShareFetchRequest, maxBytes int, now time.Time) {
	r.want = appetite{records: int(req.MaxRecords), unitSize: int(req.BatchSize), exact: req.ShareAcquireMode == recordLimitMode}
	r.maxBytes = min(int(req.MaxBytes), maxBytes)
	r.minBytes = min(int(req.MinBytes), r.maxBytes)
	r.deadline = now.Add(time.Duration(req.MaxWaitMillis) * time.Millisecond)
	if r.want.records <= 0 || r.maxBytes <= 0 {
		return
	}
	entries := r.session.entries
	r.hunting, r.sources = true, make([]source, len(entries))
	for i := range r.sources {
		s := &r.sources[i]
		s.entry = entries[(i+int(req.ShareSessionEpoch))%len(entries)]
		r.connect(s, now)
	}
}

func (r *Request) connect(s *source, now time.Time) {
	e := s.entry
	if e.topic == "" {
		if topic := r.group.manager.options.Replicas.Topic(replication.TopicRef{ID: e.id.Topic, ByID: true}); topic != nil {
			e.topic = topic.Name
		} else {
			_, s.err = (*replication.Topic)(nil).Locate(replication.TopicRef{ByID: true}, e.id.Index, r.caller.Unsure)
			return
		}
	}
	if !r.caller.MayRead(e.topic) {
		s.err = kerr.TopicAuthorizationFailed
	} else if s.err = e.attach(r.group, r.caller.Unsure, now); s.err == nil {
		if s.queue = e.queue; r.hungry {
			s.queue.hungry = append(s.queue.hungry, r)
		}
	}
}

// hunt reserves records, and reports whether the search is over. It releases the lock while it reads.
func (r *Request) hunt(now time.Time) bool {
	if r.session.request != r || r.dismissed {
		return true
	}
	late, live, read := !now.Before(r.deadline), 0, false
	enough := late || r.minBytes <= 1
	if !enough {
		enough, read = r.measure(), true
	}
	want, room, found := r.want, r.maxBytes, false
	for i := 0; i < len(r.sources) && want.records > 0 && r.session.request == r; i++ {
		s := &r.sources[i]
		if s.err == nil && errors.Is(s.queue.ended, errFenced) {
			r.connect(s, now) // The state is stale, but this node may well be the leader.
		}
		if s.err != nil {
			continue
		}
		if s.queue.ended == nil && s.queue.claimed && !s.queue.reading && (!r.released || !s.queue.hasEarlierTaker(r)) {
			read = r.take(s, want, room, enough, now) || read
		}
		switch {
		case s.err != nil:
		case s.queue.ended != nil && !errors.Is(s.queue.ended, errFenced):
			s.err = s.queue.ended
		case late && s.queue.unreachable:
			s.err = errUnreachable
		default:
			live++
		}
		for j := range s.picks {
			want.records, found = want.records-s.picks[j].size(), true
		}
		room -= protocol.SpansLen(s.spans)
	}
	if found || late || live == 0 {
		return true
	}
	if !r.hungry {
		r.starve()
		if read {
			r.raise() // Something may have happened while it was not yet listed.
		}
	}
	return false
}

// errUnreachable sends a consumer to look for another leader: this one may be cut off from the cluster.
var errUnreachable = protocol.Errorf(kerr.NotLeaderForPartition, "the partition's leader cannot reach the group's coordinator")

func (r *Request) starve() {
	r.hungry = true
	for i := range r.sources {
		if s := &r.sources[i]; s.err == nil {
			s.queue.hungry = append(s.queue.hungry, r)
		}
	}
	r.offerAcknowledged()
}

// stopHunting leaves to other fetches whatever this one did not take.
func (r *Request) stopHunting() {
	for i := range r.sources {
		if q := r.sources[i].queue; q != nil {
			if r.hungry {
				q.hungry = without(q.hungry, r)
			}
			q.offer()
		}
	}
	r.hunting, r.hungry = false, false
	r.offerAcknowledged()
}

func (r *Request) offerAcknowledged() {
	for i := range r.receipts {
		if q := r.receipts[i].queue; q != nil {
			q.offer()
		}
	}
}

// unlocked runs a read of the log, which may wait for the disk.
func (r *Request) unlocked(read func()) {
	r.group.mu.Unlock()
	defer r.group.mu.Lock()
	read()
}

// measure reports whether the partitions have min_bytes to give.
func (r *Request) measure() bool {
	missing, settings := r.minBytes, r.group.settings()
	for i := 0; i < len(r.sources) && missing > 0; i++ {
		q := r.sources[i].queue
		if r.sources[i].err != nil || q.ended != nil || q.start < 0 {
			continue
		}
		bounds, ok := q.bounds()
		if !ok {
			continue
		}
		if p, ok := q.plan(r.want, bounds.Visible, settings.SharePartitionMaxRecordLocks, settings.ShareDeliveryCountLimit); ok {
			r.unlocked(func() {
				spans, next, err := q.partition.Log().Read(p.first, bounds.Visible, missing, true, nil)
				if missing -= protocol.SpansLen(spans); err != nil || next < bounds.Visible && len(spans) > 0 {
					missing = 0 // The real read meets the error again.
				}
				protocol.ReleaseSpans(spans)
			})
		}
	}
	return missing <= 0
}

// take reserves records of one partition if it may, and reports whether it released the lock.
func (r *Request) take(s *source, want appetite, room int, may bool, now time.Time) (read bool) {
	q, settings := s.queue, r.group.settings()
	if read = q.start < 0; read {
		r.place(s, settings, now)
	}
	bounds, ok := q.bounds()
	if !ok || q.start < 0 || q.ended != nil {
		return read
	}
	before := q.start
	if q.skipBelow(bounds.Start); q.start != before {
		q.changed()
	}
	p, ok := q.plan(want, bounds.Visible, settings.SharePartitionMaxRecordLocks, settings.ShareDeliveryCountLimit)
	if !ok || !may {
		return read
	}
	var found reading
	q.reading = true
	r.unlocked(func() { found, s.err = readPlan(q.partition, p.stretch, bounds, room, room == r.maxBytes) })
	q.reading = false
	if errors.Is(s.err, kerr.OffsetOutOfRange) { // The log's start has just moved.
		s.err = nil
		r.raise()
	}
	if s.err != nil || q.ended != nil || found.next <= p.first {
		protocol.ReleaseSpans(found.spans)
		return true
	}
	q.absorb(p, found.batches, found.next)
	// What was released during the read may lie before it.
	if picks, _ := q.choose(p.appetite, found.next, settings.ShareDeliveryCountLimit, nil); len(picks) > 0 && picks[0].first >= p.first {
		q.reserve(picks)
		s.picks, s.version = picks, q.changed()
		s.spans = found.trim(stretch{picks[0].first, picks[len(picks)-1].next})
		return true
	}
	protocol.ReleaseSpans(found.spans)
	q.changed()
	r.raise()
	return true
}

// place starts a window that has no stored start where share.auto.offset.reset says.
func (r *Request) place(s *source, settings *config.Group, now time.Time) {
	q := s.queue
	query := replication.OffsetQuery{Timestamp: replication.Latest, LeaderEpoch: -1, ReplicaID: -1, ReadCommitted: settings.ShareReadCommitted}
	start := int64(-1)
	q.reading = true
	r.unlocked(func() {
		// The end comes first, so that what is written during the search is not passed over.
		found, err := q.partition.ListOffset(query)
		if start = found.Offset; settings.ShareStartAge != config.StartLatest {
			if query.Timestamp = replication.Earliest; settings.ShareStartAge != config.StartEarliest {
				query.Timestamp = max(now.Add(-settings.ShareStartAge).UnixMilli(), 0)
			}
			if found, err = q.partition.ListOffset(query); found.Offset >= 0 || err != nil {
				start = found.Offset
			}
		}
		if !errors.Is(err, kerr.OffsetNotAvailable) { // A new leader knows its end once the high watermark moves.
			s.err = err
		}
	})
	if q.reading = false; start >= 0 {
		q.start, q.end = start, start
		q.changed()
	}
}

// giveBack returns reserved records that will not be sent.
func (s *source) giveBack() {
	if len(s.picks) > 0 && s.queue.ended == nil {
		s.queue.unreserve(s.picks)
		s.queue.changed()
		s.queue.offer()
	}
	protocol.ReleaseSpans(s.spans)
	s.picks, s.spans = nil, nil
}

// deliver locks the reserved records, once that is stored, and returns their ranges.
func (r *Request) deliver(s *source, now time.Time) (ranges []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) {
	switch q := s.queue; {
	case len(s.picks) == 0:
	case q.ended != nil || r.session.closed.Load():
		s.err = q.ended
	case q.stored < s.version:
		s.err = errUnreachable
	default:
		expires := now.Add(r.group.settings().ShareRecordLockDuration)
		q.lock(s.picks, r.session.member, expires)
		r.group.tickBy(expires)
		ranges = slices.Grow(ranges, len(s.picks))
		for _, p := range s.picks {
			ranges = append(ranges, kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{FirstOffset: p.first, LastOffset: p.next - 1, DeliveryCount: p.count + 1})
		}
		return ranges
	}
	s.giveBack()
	return nil
}
