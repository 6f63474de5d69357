package differential

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type shareBeat = kmsg.ShareGroupHeartbeatRequest

func (m member) shareBeat() *shareBeat {
	return &shareBeat{GroupID: m.group, MemberID: m.id, MemberEpoch: m.generation}
}

func (m member) shareEnter() *shareBeat {
	return &shareBeat{GroupID: m.group, MemberID: m.id, SubscribedTopicNames: []string{m.topic}}
}

func (r *run) shareStep(label string, m member, req *shareBeat) member {
	if reply := ask(r, label, req); reply.ErrorCode == 0 {
		m.generation = reply.MemberEpoch
	}
	return m
}

// awaitShare heartbeats, unrecorded, until the member has so many partitions. Kafka prepares them in the background.
func (r *run) awaitShare(m member, partitions int) member {
	r.until("an assignment", func() bool {
		reply := peek(r, with(m.shareEnter(), func(q *shareBeat) { q.MemberEpoch = m.generation }))
		expect(nil, reply.ErrorCode)
		m.generation = reply.MemberEpoch
		return len(reply.Assignment.TopicPartitions) == 1 && len(reply.Assignment.TopicPartitions[0].Partitions) == partitions
	})
	return m
}

func alterShareOffsets(group string, t topic, offset int64, partitions ...int32) *kmsg.AlterShareGroupOffsetsRequest {
	asked := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: t.name}
	for _, index := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: index, StartOffset: offset})
	}
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{asked}}
}

func deleteShareOffsets(group string, topics ...topic) *kmsg.DeleteShareGroupOffsetsRequest {
	req := &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group}
	for _, t := range topics {
		req.Topics = append(req.Topics, kmsg.DeleteShareGroupOffsetsRequestTopic{Topic: t.name})
	}
	return req
}

// shareOffsets asks for all of a group's offsets.
func shareOffsets(group string) *kmsg.DescribeShareGroupOffsetsRequest {
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
}

func shareOffsetsOf(group string, t topic, partitions ...int32) *kmsg.DescribeShareGroupOffsetsRequest {
	return with(shareOffsets(group), func(q *kmsg.DescribeShareGroupOffsetsRequest) {
		q.Groups[0].Topics = []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: t.name, Partitions: partitions}}
	})
}

// shareGroup makes an empty share group that starts each partition at offset 0.
func (r *run) shareGroup(short string, t topic, partitions int, settings ...change) string {
	name := r.name(short)
	if len(settings) > 0 {
		expect(nil, peek(r, alterIncrementally(kmsg.ConfigResourceTypeGroupConfig, name, settings...)).Resources[0].ErrorCode)
		r.barrier()
	}
	r.until("the share group", func() bool {
		reply := peek(r, alterShareOffsets(name, t, 0, []int32{0, 1, 2, 3}[:partitions]...))
		return reply.ErrorCode == 0 && reply.Topics[0].Partitions[0].ErrorCode == 0
	})
	r.awaitShareTopics(name, 1)
	return name
}

// awaitShareTopics waits for Kafka to finish what AlterShareGroupOffsets began.
func (r *run) awaitShareTopics(group string, topics int) {
	r.until("the share group's topics", func() bool { return len(peek(r, shareOffsets(group)).Groups[0].Topics) == topics })
}

func (r *run) shareMember(short string, t topic, partitions int) member {
	m := member{group: r.shareGroup(short, t, partitions), id: "a", topic: t.name}
	return r.shareStep("found "+short, m, m.shareEnter())
}

func describeShareGroups(groups ...string) *kmsg.ShareGroupDescribeRequest {
	return &kmsg.ShareGroupDescribeRequest{GroupIDs: groups}
}

func shareGroupHeartbeatCase(r *run, _ int16) {
	t := r.topic("t", 2)
	fresh := member{group: r.name("refused"), id: "a", topic: t.name}
	try := func(label string, change func(*shareBeat)) { ask(r, label, with(fresh.shareEnter(), change)) }
	try("empty group ID", func(q *shareBeat) { q.GroupID = "" })
	try("blank group ID", func(q *shareBeat) { q.GroupID = " " })
	try("no member ID", func(q *shareBeat) { q.MemberID = "" })
	try("long member ID", func(q *shareBeat) { q.MemberID = string(slices.Repeat([]byte("m"), 37)) })
	try("empty rack", func(q *shareBeat) { q.RackID = new("") })
	try("no subscription", func(q *shareBeat) { q.SubscribedTopicNames = nil })
	try("empty subscription", func(q *shareBeat) { q.SubscribedTopicNames = []string{} })
	try("epoch -2", func(q *shareBeat) { q.MemberEpoch = -2 })
	try("leave an unknown group", func(q *shareBeat) { q.MemberEpoch = -1 })
	try("beat in an unknown group", func(q *shareBeat) { q.MemberEpoch = 1 })
	ask(r, "what refusals leave", describeShareGroups(fresh.group))
	try("a new topic", func(q *shareBeat) { q.GroupID = r.name("new") })
	try("an unknown topic", func(q *shareBeat) {
		q.GroupID, q.SubscribedTopicNames = r.name("idle"), []string{r.unknownTopic().name}
	})

	a := r.shareMember("g", t, 2)
	a = r.shareStep("steady", a, a.shareBeat())
	ask(r, "future epoch", a.at(a.generation+1).shareBeat())
	ask(r, "unknown member", member{group: a.group, id: "x", generation: a.generation}.shareBeat())
	ask(r, "unknown member leaves", member{group: a.group, id: "x", generation: -1}.shareBeat())
	first, b := a, member{group: a.group, id: "b", topic: r.unknownTopic().name}
	b = r.shareStep("b joins", b, b.shareEnter())
	a = r.shareStep("a moves on", a, a.shareBeat())
	ask(r, "the reply was lost", with(first.shareBeat(), func(q *shareBeat) { q.SubscribedTopicNames = []string{t.name} }))
	ask(r, "b leaves", b.at(-1).shareBeat())
	ask(r, "b leaves again", b.at(-1).shareBeat())
	a = r.shareStep("a moves on again", a, a.shareBeat())
	ask(r, "old epoch", first.shareBeat())
	a = r.shareStep("a rejoins", a, a.shareEnter())
	r.shareStep("a unsubscribes", a, with(a.shareBeat(), func(q *shareBeat) { q.SubscribedTopicNames = []string{} }))

	single := r.topic("single", 1)
	crowd := r.shareMember("crowd", single, 1)
	for _, id := range []string{"b", "c"} {
		ask(r, id+" shares the partition", member{group: crowd.group, id: id, topic: single.name}.shareEnter())
	}
	mixKinds(r, t)
}

// mixKinds sends each kind of group the requests of the others.
func mixKinds(r *run, t topic) {
	ask(r, "commit", r.outsider("offsets").commit(t, 0, 1))
	others := map[string]string{
		"offsets": r.name("offsets"), "classic": r.stableGroup("classic", nil, t).group, "consumer": r.consumerGroup("consumer", t).group,
	}
	for _, kind := range []string{"offsets", "classic", "consumer"} {
		ask(r, "join as a share member: "+kind, member{group: others[kind], id: "s", topic: t.name}.shareEnter())
		ask(r, "describe as a share group: "+kind, describeShareGroups(others[kind]))
		ask(r, "alter share offsets: "+kind, alterShareOffsets(others[kind], t, 0, 0))
		ask(r, "delete share offsets: "+kind, deleteShareOffsets(others[kind], t))
	}
	for _, share := range []member{{group: r.shareGroup("empty", t, 2), id: "a", topic: t.name}, r.shareMember("busy", t, 2)} {
		ask(r, "consumer joins", share.enter())
		ask(r, "consumer beats", share.at(2).beat())
		r.startJoin("classic joins", member{group: share.group, topic: t.name})()
		ask(r, "classic beats", share.heartbeat())
		ask(r, "classic syncs", share.sync())
		ask(r, "classic leaves", share.leave())
		ask(r, "commit", member{group: share.group, generation: -1}.commit(t, 0, 1))
		ask(r, "fetch offsets", offsetFetch(share.group, t))
		ask(r, "delete offsets", offsetDelete(share.group, t, 0))
		ask(r, "describe as classic", describeGroups(share.group))
		ask(r, "describe as consumer", describeConsumerGroups(share.group))
	}
}

func shareGroupDescribeCase(r *run, _ int16) {
	t := r.topic("t", 2)
	a, empty := r.shareMember("busy", t, 2), r.shareGroup("empty", t, 2)
	names := []string{a.group, empty, r.name("unknown"), ""}
	ask(r, "each state", describeShareGroups(names...))
	ask(r, "with operations", &kmsg.ShareGroupDescribeRequest{GroupIDs: names, IncludeAuthorizedOperations: true})
	ask(r, "none", describeShareGroups())
	b := member{group: a.group, id: "b", topic: r.unknownTopic().name}
	ask(r, "join", with(b.shareEnter(), func(q *shareBeat) { q.RackID = new("rack") }))
	ask(r, "two members", describeShareGroups(a.group))
	ask(r.own(), "list", &kmsg.ListGroupsRequest{TypesFilter: []string{"share"}})
	ask(r.own(), "list the empty ones", &kmsg.ListGroupsRequest{StatesFilter: []string{"Empty"}})
	ask(r, "delete", &kmsg.DeleteGroupsRequest{Groups: []string{a.group, empty}})
	ask(r, "deleted", describeShareGroups(empty))
	ask(r, "offsets of the deleted", shareOffsetsOf(empty, t, 0))
}

func describeShareGroupOffsetsCase(r *run, _ int16) {
	t := r.topic("t", 2)
	ask(r, "fill", produce(t, 0, records(1, 2, 3, 4, 5)))
	g := r.shareGroup("g", t, 2)
	ask(r, "all", shareOffsets(g))
	ask(r, "named", shareOffsetsOf(g, t, 1))
	ask(r, "no topics", with(shareOffsets(g), func(q *kmsg.DescribeShareGroupOffsetsRequest) {
		q.Groups[0].Topics = []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{}
	}))
	ask(r, "unknown topic", shareOffsetsOf(g, r.unknownTopic(), 0))
	ask(r, "unknown group", shareOffsets(r.name("unknown")))
	ask(r, "unknown group, named", shareOffsetsOf(r.name("unknown"), t, 0))
	ask(r, "no groups", &kmsg.DescribeShareGroupOffsetsRequest{})

	s := r.sharer(g, "a", t)
	s.fetch("fetch", nil)
	s.acknowledge("settle all but one", acks(0, 4, accept, accept, release, accept, reject))
	s.acknowledge("close", nil, func(q *kmsg.ShareAcknowledgeRequest) { q.ShareSessionEpoch = -1 })
	ask(r, "progress", shareOffsets(g))

	grown := r.topic("grown", 1)
	m := r.awaitShare(member{group: r.name("new"), id: "a", topic: grown.name}, 1)
	ask(r, "before the first fetch", shareOffsets(m.group))
	ask(r, "grow", createPartitions(grown.name, 2, everyNode()))
	r.awaitShare(m, 2)
	ask(r, "a partition that is added starts at 0", shareOffsets(m.group))
	ask(r, "delete the topic", deleteTopics(grown.name))
	ask(r, "without the topic", shareOffsets(m.group))
}

func alterShareGroupOffsetsCase(r *run, _ int16) {
	t := r.topic("t", 2)
	ask(r, "fill", produce(t, 0, records(1, 2, 3)))
	g := r.shareGroup("g", t, 1)
	ask(r, "empty group ID", alterShareOffsets("", t, 0, 0))
	ask(r, "unknown topic", alterShareOffsets(g, r.unknownTopic(), 0, 0))
	ask(r, "unknown partition", alterShareOffsets(g, t, 2, 0, 9))
	ask(r, "nothing", &kmsg.AlterShareGroupOffsetsRequest{GroupID: g})
	ask(r, "result", shareOffsets(g))
	s := r.sharer(g, "a", t)
	s.fetch("fetch from there", nil)
	s.acknowledge("accept and close", acks(2, 2, accept), func(q *kmsg.ShareAcknowledgeRequest) { q.ShareSessionEpoch = -1 })
	r.hangUp() // Kafka keeps a partition's state until the connections of its members have closed.
	ask(r, "go back", alterShareOffsets(g, t, 1, 0))
	r.until("records from the new start", func() bool {
		reply := peek(r, r.sharer(g, "b", t).fetchRequest(nil, noWait))
		if r.hangUp(); len(reply.Topics) == 0 || len(reply.Topics[0].Partitions[0].AcquiredRecords) == 0 {
			return false
		}
		r.transcript.note("fetch again", r.transcript.describe("", "", reflect.ValueOf(reply.Topics[0].Partitions[0].AcquiredRecords[0].FirstOffset)))
		return true
	})

	ask(r, "with members", alterShareOffsets(r.shareMember("busy", t, 2).group, t, 1, 0))
	ask(r, "unknown group", alterShareOffsets(r.name("new"), t, 1, 0))
	ask(r, "it now exists", describeShareGroups(r.name("new")))
}

func (r *run) hangUp() {
	for node, conn := range r.conns {
		must(conn.Close())
		delete(r.conns, node)
	}
}

func deleteShareGroupOffsetsCase(r *run, _ int16) {
	t, other := r.topic("t", 2), r.topic("other", 1)
	g := r.shareGroup("g", t, 2)
	ask(r, "empty group ID", deleteShareOffsets("", t))
	expect(kerr.GroupIDNotFound, ask(r, "unknown group", deleteShareOffsets(r.name("unknown"), t)).ErrorCode)
	ask(r, "with members", deleteShareOffsets(r.shareMember("busy", t, 2).group, t))
	ask(r, "nothing", deleteShareOffsets(g))
	ask(r, "each kind of topic", deleteShareOffsets(g, t, other, r.unknownTopic()))
	ask(r, "result", shareOffsets(g))
	ask(r, "again", deleteShareOffsets(g, t))
}
