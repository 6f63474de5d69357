package replication

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
)

const (
	newLeadershipWindow = time.Second
	newLeadershipWait   = 10 * time.Millisecond
)

// Fetch is one Fetch request in progress. Call Poll until it returns true, waiting between calls
// for Changed or Deadline; then encode Response and Records, and call Close.
type Fetch struct {
	// Response lacks the records. Records[i] belongs to its i-th partition, and the caller takes over the pins.
	Response kmsg.FetchResponse
	Records  [][]protocol.Span

	manager *Manager
	session *session // nil if the request was refused as a whole
	reader
	minBytes, maxBytes int
	arrived, deadline  time.Time
	measured           bool
	available          int

	// Room reused by the session's next request.
	answers  []answer
	results  []kmsg.FetchResponseTopicPartition
	spans    []protocol.Span
	entries  []*sessionPartition
	deferred []*sessionPartition
}

// reader is who is fetching.
type reader struct {
	version       int16
	replicaID     int32 // negative for a consumer
	brokerEpoch   int64
	readCommitted bool
	rack          string
	// unsure means the node's metadata may lag, so a topic it has not heard of may exist.
	unsure bool
}

// answer is what one entry contributes to a response.
type answer struct {
	kmsg.FetchResponseTopicPartition
	entry    *sessionPartition
	from, to int // in Fetch.spans
	bytes    int
	next     int64 // the offset after them
	urgent   bool  // the reader must hear of it without waiting
	more     bool  // there is data that a limit held back
}

// BeginFetch starts serving user's req, and keeps no reference to it. If unsure, topics that this node
// has not heard of get a retriable error.
func (m *Manager) BeginFetch(req *kmsg.FetchRequest, user security.Principal, unsure bool, now time.Time) *Fetch {
	who := reader{version: req.Version, replicaID: req.ReplicaID, brokerEpoch: req.ReplicaState.Epoch,
		readCommitted: req.IsolationLevel == 1, rack: req.Rack, unsure: unsure}
	if req.Version >= 15 {
		who.replicaID = req.ReplicaState.ID
	}
	s, refusal := m.acquireSession(req, user, who.replicaID >= 0, now)
	if refusal != nil {
		return &Fetch{Response: kmsg.FetchResponse{Version: req.Version, ErrorCode: refusal.Code}}
	}
	s.update(req)
	f := &s.fetch
	f.manager, f.session, f.reader = m, s, who
	f.maxBytes = min(int(req.MaxBytes), m.Config().FetchMaxBytes)
	f.minBytes = min(int(req.MinBytes), max(f.maxBytes, 1))
	f.arrived, f.deadline = now, now.Add(time.Duration(req.MaxWaitMillis)*time.Millisecond)
	f.measured, f.available = false, 0
	f.Response = kmsg.FetchResponse{Version: req.Version, SessionID: m.sessions.keep(s, sessionPartitions(m.Config())), Topics: f.Response.Topics[:0]}
	return f
}

// Changed is signalled when polling again may give another result.
func (f *Fetch) Changed() <-chan struct{} { return f.session.wake }

// Deadline is when Poll stops waiting for data. It can move earlier.
func (f *Fetch) Deadline() time.Time {
	if f.session.follower && f.arrived.UnixNano() < f.manager.newLeadership.Load()+int64(newLeadershipWindow) {
		if soon := f.arrived.Add(newLeadershipWait); soon.Before(f.deadline) {
			return soon
		}
	}
	return f.deadline
}

// Poll reports whether the response is ready.
func (f *Fetch) Poll(now time.Time) bool {
	s := f.session
	if s == nil {
		return true
	}
	fx := f.manager.newEffects()
	defer fx.run()
	select {
	case <-s.wake:
	default:
	}
	f.dropForbidden()
	f.entries = s.takeMarked(emptied(f.entries))
	mayWait := f.minBytes > 0 && s.entries > 0 && now.Before(f.Deadline())
	if mayWait && f.minBytes > 1 && !f.measure(now, fx) {
		return false
	}
	if worthSending := f.collect(now, fx); mayWait && !worthSending {
		f.requeue()
		return false
	}
	f.respond()
	f.requeue()
	return true
}

// Close ends the request.
func (f *Fetch) Close() {
	if f.session != nil {
		f.spans, f.Records = emptied(f.spans), emptied(f.Records)
		f.manager.sessions.release(f.session)
	}
}

// measure reports whether min_bytes is readable. It reads only what has arrived since it last did, and
// holds no memory while the reader waits.
func (f *Fetch) measure(now time.Time, fx *effects) bool {
	changed := f.entries
	if !f.measured {
		changed, f.measured = f.session.pending, true
		for _, e := range changed {
			e.available = 0
		}
	}
	for _, e := range changed {
		var a answer
		f.read(e, &a, f.maxBytes, true, true, now, fx)
		protocol.ReleaseSpans(f.spans)
		f.spans = emptied(f.spans)
		f.available, e.available, e.measuredTo = f.available+a.bytes, e.available+a.bytes, a.next
		if a.urgent || a.more && e.available > 0 {
			return true
		}
	}
	return f.available >= f.minBytes
}

// collect reads every pending entry within the response's byte limit.
func (f *Fetch) collect(now time.Time, fx *effects) (worthSending bool) {
	f.answers, f.available = emptied(f.answers), 0
	total := 0
	for _, e := range f.session.pending {
		f.answers = append(f.answers, answer{})
		a := &f.answers[len(f.answers)-1]
		// The first batch goes whole whatever the limits, or a reader could never pass it (KIP-74).
		f.read(e, a, f.maxBytes-total, total == 0, false, now, fx)
		e.available = 0
		total += a.bytes
		worthSending = worthSending || a.urgent
	}
	return worthSending || total > 0
}

// requeue keeps the entries that the next look must cover. Those that were served go last, so a
// small limit starves none.
func (f *Fetch) requeue() {
	s := f.session
	s.pending = s.pending[:0]
	for i := range f.answers {
		switch a := &f.answers[i]; {
		case a.bytes > 0:
			f.deferred = append(f.deferred, a.entry)
		case a.more || a.urgent || a.isNews():
			s.pending = append(s.pending, a.entry)
		default:
			a.entry.pending = false
		}
	}
	s.pending = append(s.pending, f.deferred...)
	f.deferred = emptied(f.deferred)
}

func (a *answer) isNews() bool {
	return !a.entry.reported || a.HighWatermark != a.entry.highWatermark || a.LogStartOffset != a.entry.start
}

func (f *Fetch) respond() {
	f.results = emptied(f.results)
	if cap(f.results) < len(f.answers) {
		f.results = make([]kmsg.FetchResponseTopicPartition, 0, 2*len(f.answers))
	}
	var topic *sessionTopic
	first := 0
	for i := range f.answers {
		a := &f.answers[i]
		if a.bytes == 0 && !a.urgent && !a.isNews() {
			continue
		}
		e := a.entry
		if a.bytes > 0 {
			e.partition.CountSent(a.bytes, f.session.follower)
		}
		// A follower that has diverged cannot use the offsets, and needs them again.
		e.reported, e.highWatermark, e.start = a.ErrorCode == 0 && a.DivergingEpoch.EndOffset < 0, a.HighWatermark, a.LogStartOffset
		if e.topic != topic {
			topic, first = e.topic, len(f.results)
			f.Response.Topics = append(f.Response.Topics, kmsg.FetchResponseTopic{Topic: topic.ref.Name, TopicID: topic.ref.ID})
		}
		f.results = append(f.results, a.FetchResponseTopicPartition)
		f.Response.Topics[len(f.Response.Topics)-1].Partitions = f.results[first:]
		f.Records = append(f.Records, f.spans[a.from:a.to])
	}
}
