package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	shareFetch = kmsg.ShareFetchRequest
	shareAck   = kmsg.ShareAcknowledgeRequest
	ackBatch   = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch
)

const (
	gap int8 = iota
	accept
	release
	reject
	renew
)

func acks(first, last int64, types ...int8) []ackBatch {
	return []ackBatch{{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}}
}

// sharer is a member's share session on the first partition of a topic.
type sharer struct {
	r             *run
	group, member string
	t             topic
	epoch         int32
}

func (r *run) sharer(group, member string, t topic) *sharer {
	return &sharer{r: r, group: group, member: member, t: t}
}

func noWait(q *shareFetch)                 { q.MaxWaitMillis = 0 }
func noRecords(q *shareFetch)              { q.MaxRecords = 0 }
func most(records int32) func(*shareFetch) { return func(q *shareFetch) { q.MaxRecords = records } }

// fetchRequest waits for records, unless a change says otherwise.
func (s *sharer) fetchRequest(batches []ackBatch, changes ...func(*shareFetch)) *shareFetch {
	req := &shareFetch{
		GroupID: &s.group, MemberID: &s.member, ShareSessionEpoch: s.epoch, MaxWaitMillis: timeoutMillis / 2, MinBytes: 1, MaxBytes: plenty, MaxRecords: 500, BatchSize: 500,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.t.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{AcknowledgementBatches: batches}}}},
	}
	for _, change := range changes {
		change(req)
	}
	return req
}

func (s *sharer) fetch(label string, batches []ackBatch, changes ...func(*shareFetch)) *kmsg.ShareFetchResponse {
	req := s.fetchRequest(batches, changes...)
	reply := ask(s.r, label, req)
	if reply.ErrorCode == 0 {
		s.epoch = req.ShareSessionEpoch + 1
	}
	return reply
}

// await repeats a short fetch until it has records or an error, and records that one. Kafka does not end a long one
// for a failure to load, or for records that a closed session releases.
func (s *sharer) await(label string) {
	s.r.until(label, func() bool {
		req := s.fetchRequest(nil, func(q *shareFetch) { q.MaxWaitMillis = 300 })
		reply := peek(s.r, req)
		s.epoch++
		if len(reply.Topics) == 0 || reply.Topics[0].Partitions[0].ErrorCode == 0 && len(reply.Topics[0].Partitions[0].AcquiredRecords) == 0 {
			return false
		}
		s.r.record(label, req, reply, nil)
		return true
	})
}

func (s *sharer) acknowledgeRequest(batches []ackBatch) *shareAck {
	p := kmsg.ShareAcknowledgeRequestTopicPartition{}
	for _, b := range batches {
		p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(b))
	}
	return &shareAck{GroupID: &s.group, MemberID: &s.member, ShareSessionEpoch: s.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.t.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{p}}}}
}

func (s *sharer) acknowledge(label string, batches []ackBatch, changes ...func(*shareAck)) {
	req := s.acknowledgeRequest(batches)
	for _, change := range changes {
		change(req)
	}
	if ask(s.r, label, req).ErrorCode == 0 {
		s.epoch = req.ShareSessionEpoch + 1
	}
}

// queue makes a topic with batches of these sizes, and a group that starts at its beginning.
func (r *run) queue(short string, sizes []int, settings ...change) (a, b *sharer) {
	t := r.topic(short, 1)
	for _, size := range sizes {
		expect(nil, peek(r, produce(t, 0, records(make([]int64, size)...))).Topics[0].Partitions[0].ErrorCode)
	}
	g := r.shareGroup(short, t, 1, settings...)
	return r.sharer(g, "a", t), r.sharer(g, "b", t)
}

func shareFetchCase(r *run, version int16) {
	shareSessions(r)
	a, b := r.queue("cuts", []int{3, 3, 3, 3, 3, 3, 3, 3})
	a.fetch("whole batches", nil, most(4))
	b.fetch("units", nil, most(9), func(q *shareFetch) { q.BatchSize = 4 })
	a.fetch("accept and fetch by bytes", acks(0, 5, accept), func(q *shareFetch) { q.MaxBytes = 1 })
	b.acknowledge("release parts", acks(7, 13, release, accept, release, release, accept, release, release))
	a.fetch("again, and new ones", nil)
	a.fetch("nothing left", nil, noWait)
	a.fetch("a refused acknowledgement", acks(6, 6, accept), noWait)
	if version >= 2 {
		exactly := func(records int32) func(*shareFetch) {
			return func(q *shareFetch) { q.MaxRecords, q.ShareAcquireMode = records, 1 }
		}
		a, b = r.queue("exact", []int{5, 5})
		a.fetch("part of a batch", nil, exactly(2))
		a.acknowledge("the part it did not get", acks(3, 3, accept))
		b.fetch("across batches", nil, exactly(4))
		a.fetch("the rest", nil)
		renewal := func(q *shareFetch) {
			q.IsRenewAck, q.MaxWaitMillis, q.MinBytes, q.MaxBytes, q.MaxRecords = true, 0, 0, 0, 0
		}
		a.fetch("renew", acks(0, 1, renew, accept), renewal)
		a.fetch("renew and fetch", acks(0, 0, renew), renewal, most(1))
		a.fetch("renew unmarked", acks(0, 0, renew), noWait)
	}

	a, b = r.queue("full", []int{60, 60, 60}, set("share.partition.max.record.locks", "100"))
	a.fetch("past the limit on locks", nil)
	b.fetch("no room", nil, noRecords)
	a.acknowledge("all but the first", acks(1, 119, accept))
	b.fetch("still no room", nil, noWait)
	a.acknowledge("the first", acks(0, 0, accept))
	b.fetch("room", nil)

	shareRedelivery(r)
	shareTransactions(r)
	shareStarts(r)
}

func shareSessions(r *run) {
	a, b := r.queue("sessions", []int{2, 2, 2})
	refused := func(label string, change func(*shareFetch)) { ask(r, label, a.fetchRequest(nil, noWait, change)) }
	refused("null group", func(q *shareFetch) { q.GroupID = nil })
	refused("null member", func(q *shareFetch) { q.MemberID = nil })
	refused("empty member", func(q *shareFetch) { q.MemberID = new("") })
	refused("long member", func(q *shareFetch) { q.MemberID = new(strings.Repeat("m", 37)) })
	refused("no session", func(q *shareFetch) { q.ShareSessionEpoch = 1 })
	refused("close no session", func(q *shareFetch) { q.ShareSessionEpoch = -1 })
	ask(r, "open with acknowledgements", a.fetchRequest(acks(0, 0, accept)))
	r.sharer(r.name("unknown"), "a", a.t).await("unknown group")
	r.sharer(a.group, "x", r.unknownTopic()).fetch("unknown topic", nil)
	r.sharer(a.group, "y", a.t).fetch("unknown partition", nil, func(q *shareFetch) { q.Topics[0].Partitions[0].Partition = 9 })
	r.sharer(a.group, "z", a.t).fetch("no partitions", nil, func(q *shareFetch) { q.Topics = nil })

	a.fetch("open", nil, most(1))
	ask(r, "future epoch", a.fetchRequest(acks(0, 1, accept), func(q *shareFetch) { q.ShareSessionEpoch = 2 }))
	a.fetch("the session remembers", nil, most(1), func(q *shareFetch) { q.Topics = nil })
	ask(r, "stale epoch", a.fetchRequest(acks(0, 1, accept), func(q *shareFetch) { q.ShareSessionEpoch = 1 }))
	a.fetch("no bytes", nil, func(q *shareFetch) { q.MaxBytes = 0 })
	a.fetch("forget", nil, func(q *shareFetch) {
		q.Topics, q.ForgottenTopicsData = nil, []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: a.t.id, Partitions: []int32{0}}}
	})
	a.fetch("open anew", nil, func(q *shareFetch) { q.ShareSessionEpoch = 0 })
	a.fetch("locks outlive a session", acks(0, 1, accept), noWait)
	a.fetch("close", acks(2, 2, accept), func(q *shareFetch) { q.ShareSessionEpoch = -1 })
	refused("closed", func(q *shareFetch) { q.ShareSessionEpoch = 3 })
	b.await("what closing released")

	ask(r, "delete the topic", deleteTopics(a.t.name))
	b.fetch("deleted topic", nil, func(q *shareFetch) { q.Topics = nil })
}

// shareRedelivery releases records until the group gives up on some.
func shareRedelivery(r *run) {
	a, _ := r.queue("poison", []int{8})
	for round := range 8 {
		acquired := a.fetch(fmt.Sprint("round ", round), nil).Topics[0].Partitions[0].AcquiredRecords
		a.acknowledge("release", acks(acquired[0].FirstOffset, acquired[len(acquired)-1].LastOffset, release))
	}
	a, b := r.queue("expiry", []int{2}, set("share.record.lock.duration.ms", "1000"))
	a.fetch("hold", nil)
	b.fetch("after the lock", nil)
	a.acknowledge("too late", acks(0, 1, accept))
}

func shareTransactions(r *run) {
	for _, level := range []string{"read_committed", "read_uncommitted"} {
		a, _ := r.queue(level, []int{1}, set("share.isolation.level", level))
		p := r.transactionalProducer(level)
		for _, commit := range []bool{false, true} {
			ask(r, "write", p.produce(a.t, 0, 0))
			p = r.end("end", p, commit)
		}
		ask(r, "leave open", p.produce(a.t, 0, 0))
		a.fetch(level, nil)
		r.end("end", p, true)
		a.fetch(level+" after the commit", nil)
	}
}

func shareStarts(r *run) {
	t := r.topic("starts", 1)
	ask(r, "old", produce(t, 0, records(1, 2)))
	ask(r, "newer", produce(t, 0, records(3_000_000)))
	ask(r, "delete one", deleteRecords(t, 0, 1))
	for i, start := range []string{"earliest", "by_duration:PT30M", "latest"} {
		m := member{group: r.name(fmt.Sprint("start", i)), id: "a", topic: t.name}
		ask(r, "set "+start, alterIncrementally(kmsg.ConfigResourceTypeGroupConfig, m.group, set("share.auto.offset.reset", start)))
		r.awaitShare(m, 1)
		s := r.sharer(m.group, m.id, t)
		if start == "latest" {
			r.until("the first fetch", func() bool {
				return len(peek(r, s.fetchRequest(nil, func(q *shareFetch) { q.MaxWaitMillis = 200 })).Topics) > 0
			})
			ask(r, "newest", produce(t, 0, records(3_000_001)))
		}
		s.fetch(start, nil)
	}
	// A start below the log's is moved up. Kafka spends a fetch on finding that out.
	r.sharer(r.shareGroup("passed", t, 1), "a", t).await("passed by retention")
}

func shareAcknowledgeCase(r *run, version int16) {
	a, b := r.queue("t", []int{4, 4, 4})
	a.acknowledge("open a session", nil)
	a.acknowledge("no session", nil, func(q *shareAck) { q.ShareSessionEpoch = 1 })
	a.fetch("open without fetching", nil, noRecords)
	a.acknowledge("before any fetch", acks(0, 0, accept))
	a.fetch("a fetches", nil, most(8))
	b.fetch("b fetches", nil)
	a.acknowledge("null group", nil, func(q *shareAck) { q.GroupID = nil })
	a.acknowledge("null member", nil, func(q *shareAck) { q.MemberID = nil })
	a.acknowledge("stale epoch", acks(0, 7, accept), func(q *shareAck) { q.ShareSessionEpoch-- })
	a.acknowledge("no batches", nil)
	a.acknowledge("no topics", nil, func(q *shareAck) { q.Topics = nil })
	a.acknowledge("unknown topic", acks(0, 0, accept), func(q *shareAck) { q.Topics[0].TopicID = r.unknownTopic().id })
	a.acknowledge("unknown partition", acks(0, 0, accept), func(q *shareAck) { q.Topics[0].Partitions[0].Partition = 9 })
	for _, bad := range []struct {
		label   string
		batches []ackBatch
	}{
		{"backwards", acks(1, 0, accept)}, {"negative", acks(-5, 0, accept)}, {"no types", acks(0, 0)}, {"too few types", acks(0, 2, accept, accept)},
		{"unknown type", acks(0, 0, 5)}, {"negative type", acks(0, 0, -1)}, {"unmarked renewal", acks(0, 0, renew)},
		{"out of order", slices.Concat(acks(2, 3, accept), acks(0, 1, accept))}, {"overlapping", slices.Concat(acks(0, 1, accept), acks(1, 2, accept))},
		{"another's", acks(8, 11, accept)}, {"partly another's", acks(6, 9, accept)}, {"never delivered", acks(12, 12, accept)},
		{"good, then bad", slices.Concat(acks(0, 3, accept), acks(8, 8, accept))}, {"to the end of time", acks(0, 1<<63-1, accept)},
	} {
		a.acknowledge(bad.label, bad.batches)
	}
	if version >= 2 {
		a.acknowledge("renew", acks(0, 7, renew), func(q *shareAck) { q.IsRenewAck = true })
		a.acknowledge("renew another's", acks(8, 8, renew), func(q *shareAck) { q.IsRenewAck = true })
		c, _ := r.queue("fixed", []int{1}, set("share.renew.acknowledge.enable", "false"))
		c.fetch("fetch", nil)
		c.acknowledge("renewal is off", acks(0, 0, renew), func(q *shareAck) { q.IsRenewAck = true })
	}
	a.acknowledge("the refusals changed nothing", acks(0, 7, accept, gap, release, reject, accept, accept, release, accept))
	a.acknowledge("below the start", acks(0, 1, accept))
	a.acknowledge("settled", acks(3, 3, accept))
	a.acknowledge("released", acks(2, 2, accept))
	b.fetch("the released ones", nil)
	b.acknowledge("close", acks(2, 2, accept), func(q *shareAck) { q.ShareSessionEpoch = -1 })
	a.await("what closing released")
	deadLetters(r)
}

func deadLetters(r *run) {
	for _, copying := range []string{"true", "false"} {
		created := peek(r, createTopics(newTopic("dlq."+r.name(copying), 1, "errors.deadletterqueue.group.enable=true"))).Topics[0]
		must(kerr.ErrorForCode(created.ErrorCode))
		letters := topic{created.Topic, created.TopicID}
		a, _ := r.queue("dead-"+copying, []int{2}, set("share.delivery.count.limit", "2"),
			set("errors.deadletterqueue.topic.name", letters.name), set("errors.deadletterqueue.copy.record.enable", copying))
		a.fetch("fetch", nil)
		for offset, batches := range [][]ackBatch{acks(0, 1, reject, release), acks(1, 1, release)} {
			if offset > 0 {
				a.fetch("fetch again", nil)
			}
			a.acknowledge("give up", batches)
			r.until("a dead letter", func() bool {
				found := decodeBatches(peek(r, fetch(letters, int64(offset), 0)).Topics[0].Partitions[0].RecordBatches)
				if len(found) > 0 {
					letter := found[0].Records[0]
					r.transcript.note("letter", strings.ReplaceAll(fmt.Sprintf("%q %q %q", letter.Key, letter.Value, letter.Headers), r.prefix, ""))
				}
				return len(found) > 0
			})
		}
	}
}

// shareSessionsScript takes the right to a topic away from a member that holds some of its records.
func shareSessionsScript(v visit, user string) {
	a, _ := v.queue("t", []int{1, 1})
	right := allow(user, "read_topic", a.t.name)
	v.grant(allow(user, "read_group", a.group), right)
	a.fetch("open", nil, most(1))
	v.revoke(right)
	try := func(label string, req kmsg.Request, want *kerr.Error) {
		a.epoch++
		outcome(v.as(user, label, req), want)
	}
	try("acknowledge", a.acknowledgeRequest(acks(0, 0, accept)), kerr.TopicAuthorizationFailed)
	try("acknowledge in a fetch", a.fetchRequest(acks(0, 0, accept)), kerr.TopicAuthorizationFailed)
	try("fetch what the session remembers", a.fetchRequest(nil, func(q *shareFetch) { q.Topics = nil }), kerr.TopicAuthorizationFailed)
	v.grant(right)
	try("granted again", a.acknowledgeRequest(acks(0, 0, accept)), nil)
}
