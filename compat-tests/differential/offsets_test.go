package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// oversized is one byte more than offset.metadata.max.bytes.
var oversized = new(strings.Repeat("m", 4097))

func (m member) commit(t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{
			Partition: partition, Offset: offset, LeaderEpoch: 7, Metadata: new("métadonnées\x00"),
		}}}},
	}
}

// offsetFetch asks about partitions 0, 1 and 9 of each topic, or about everything if given none.
func offsetFetch(group string, topics ...topic) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	for _, t := range topics {
		partitions := []int32{0, 1, 9}
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.name, Partitions: partitions})
		req.Groups[0].Topics = append(req.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: partitions})
	}
	return req
}

func stable(req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchRequest {
	req.RequireStable = true
	return req
}

func offsetDelete(group string, t topic, partitions ...int32) *kmsg.OffsetDeleteRequest {
	req := &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: t.name}}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p})
	}
	return req
}

func offsetCommitCase(r *run, _ int16) {
	t, alone := r.topic("t", 2), r.outsider("alone")
	try := func(label string, change func(*kmsg.OffsetCommitRequestTopicPartition)) {
		req := alone.commit(t, 0, 1)
		change(&req.Topics[0].Partitions[0])
		ask(r, label, req)
		ask(r, "after "+label, offsetFetch(alone.group, t))
	}
	type partition = kmsg.OffsetCommitRequestTopicPartition
	try("unknown partition", func(p *partition) { p.Partition = 9 })
	ask(r, "what a refusal leaves", describeGroups(alone.group))
	try("plain", func(*partition) {})
	try("null metadata", func(p *partition) { p.Metadata = nil })
	try("large metadata", func(p *partition) { p.Metadata = oversized })
	try("negative offset", func(p *partition) { p.Offset, p.LeaderEpoch = -5, -5 })
	try("negative partition", func(p *partition) { p.Partition = -1 })
	ask(r, "unknown topic", alone.commit(r.unknownTopic(), 0, 1))
	ask(r, "no topics", &kmsg.OffsetCommitRequest{Group: alone.group, Generation: -1})
	ask(r, "empty group ID", member{generation: -1}.commit(t, 0, 1))
	visit := func(state string, m member) {
		ask(r, state, m.commit(t, 0, 2))
		ask(r, state+" outsider", member{group: m.group, generation: -1}.commit(t, 0, 3))
		m.eachImpostor(func(label string, m member) { ask(r, state+" "+label, m.commit(t, 1, 4)) })
		ask(r, state+" and unknown topic", with(m.at(99).commit(t, 0, 2), func(q *kmsg.OffsetCommitRequest) {
			q.Topics = append(q.Topics, m.commit(r.unknownTopic(), 0, 1).Topics...)
		}))
		ask(r, "after "+state, offsetFetch(m.group))
	}
	r.eachGroupState(t, new("instance"), visit)
	visit("modern", r.consumerGroup("modern", t))
}

func offsetFetchCase(r *run, version int16) {
	t, other, alone := r.topic("t", 2), r.topic("other", 1), r.outsider("alone")
	ask(r, "unknown group", offsetFetch(alone.group, t))
	ask(r, "commit", alone.commit(t, 0, 1))
	ask(r, "commit", alone.commit(other, 0, 2))
	ask(r, "named", offsetFetch(alone.group, t, r.unknownTopic()))
	ask(r, "a topic twice", offsetFetch(alone.group, t, t))
	ask(r, "empty group ID", offsetFetch("", t))
	ask(r, "no topics", with(offsetFetch(alone.group, t), func(q *kmsg.OffsetFetchRequest) { q.Topics, q.Groups[0].Topics = q.Topics[:0], q.Groups[0].Topics[:0] }))
	if version >= 2 {
		ask(r, "all", offsetFetch(alone.group))
		ask(r, "all of an unknown group", offsetFetch(r.name("unknown")))
	}
	p := r.transactionalProducer("p")
	ask(r, "commit in a transaction", p.commitOffset(alone, t, 0, 3))
	ask(r, "pending", offsetFetch(alone.group, t))
	ask(r, "pending and stable", stable(offsetFetch(alone.group, t)))
	r.end("abort", p, false)
	ask(r, "aborted", stable(offsetFetch(alone.group, t)))
	if version >= 8 {
		ask(r, "several groups", with(offsetFetch(alone.group), func(q *kmsg.OffsetFetchRequest) {
			q.Groups = append(q.Groups, offsetFetch(r.name("unknown"), t).Groups...)
		}))
	}
	if version >= 9 {
		asMember := func(label string, m member) {
			ask(r, label, with(offsetFetch(m.group, t), func(q *kmsg.OffsetFetchRequest) { q.Groups[0].MemberID, q.Groups[0].MemberEpoch = &m.id, m.generation }))
		}
		m := r.consumerGroup("modern", t)
		asMember("member", m)
		m.eachImpostor(asMember)
	}
	ask(r, "delete", deleteTopics(other.name))
	r.until("the topic's offsets to go", func() bool { return len(peek(r, offsetFetch(alone.group)).Groups[0].Topics) == 1 })
	ask(r, "deleted topic", offsetFetch(alone.group, other))
}

func offsetDeleteCase(r *run, _ int16) {
	names, t, other := groupsOfEachKind(r), topic{name: r.name("t")}, r.topic("other", 1)
	for _, group := range append(names, r.name("unknown")) {
		short := group[len(r.prefix):]
		ask(r, short, offsetDelete(group, t, 0, 1, 9))
		ask(r, short+" unsubscribed", offsetDelete(group, other, 0))
		ask(r, short+" unknown topic", offsetDelete(group, r.unknownTopic(), 0))
		ask(r, short+" afterwards", offsetFetch(group))
	}
	ask(r, "empty group ID", offsetDelete("", t, 0))
	ask(r, "join", with(member{group: r.name("connect"), instance: new("worker")}.join(), func(q *kmsg.JoinGroupRequest) { q.ProtocolType = "connect" }))
	ask(r, "not consumers", offsetDelete(r.name("connect"), t, 0))
}
