package differential

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type beat = kmsg.ConsumerGroupHeartbeatRequest

// beat is a heartbeat that changes nothing.
func (m member) beat() *beat {
	return &beat{Group: m.group, MemberID: m.id, MemberEpoch: m.generation, InstanceID: m.instance, RebalanceTimeoutMillis: -1}
}

// enter is a first heartbeat. It asks for the range assignor, the one whose result is specified.
func (m member) enter() *beat {
	return with(m.at(0).beat(), func(q *beat) {
		q.RebalanceTimeoutMillis, q.ServerAssignor = 300_000, new("range")
		q.SubscribedTopicNames, q.Topics = []string{m.topic}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	})
}

func (m member) owning(t topic, partitions ...int32) *beat {
	return with(m.beat(), func(q *beat) {
		q.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id, Partitions: partitions}}
	})
}

// step sends a heartbeat and returns the member at the epoch of a successful reply.
func (r *run) step(label string, m member, req *beat) member {
	if reply := ask(r, label, req); reply.ErrorCode == 0 {
		m.generation = reply.MemberEpoch
	}
	return m
}

func (r *run) consumerGroup(short string, t topic) member {
	m := member{group: r.name(short), id: "a", topic: t.name}
	return r.step("found "+short, m, m.enter())
}

func describeConsumerGroups(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

func consumerGroupHeartbeatCase(r *run, version int16) {
	t := r.topic("t", 4)
	fresh := member{group: r.name("refused"), id: "a", topic: t.name}
	try := func(label string, change func(*beat)) { ask(r, label, with(fresh.enter(), change)) }
	try("empty group ID", func(q *beat) { q.Group = "" })
	try("blank group ID", func(q *beat) { q.Group = " " })
	try("empty instance ID", func(q *beat) { q.InstanceID = new("") })
	try("empty rack", func(q *beat) { q.RackID = new("") })
	try("no rebalance timeout", func(q *beat) { q.RebalanceTimeoutMillis = -1 })
	try("no subscription", func(q *beat) { q.SubscribedTopicNames = nil })
	try("null partitions", func(q *beat) { q.Topics = nil })
	try("already owning", func(q *beat) { q.Topics = fresh.owning(t, 0).Topics })
	try("unknown assignor", func(q *beat) { q.ServerAssignor = new("nonsense") })
	try("epoch -3", func(q *beat) { q.MemberEpoch = -3 })
	try("static leave without an instance", func(q *beat) { q.MemberEpoch = -2 })
	try("leave an unknown group", func(q *beat) { q.MemberEpoch = -1 })
	try("no member ID", func(q *beat) { q.Group, q.MemberID = r.name("anonymous"), "" })
	try("empty subscription", func(q *beat) { q.Group, q.SubscribedTopicNames = r.name("idle"), []string{} })
	if version >= 1 {
		try("bad pattern", func(q *beat) { q.SubscribedTopicRegex = new("(") })
	}
	ask(r, "what refusals leave", describeConsumerGroups(fresh.group))

	a := r.consumerGroup("g", t)
	a = r.step("acknowledge", a, a.owning(t, 0, 1, 2, 3))
	a = r.step("steady", a, a.beat())
	a.eachImpostor(func(label string, m member) {
		if m.instance == nil {
			ask(r, label, m.beat())
		}
	})
	b := member{group: a.group, id: "b", topic: t.name}
	b = r.step("b joins", b, b.enter())
	a = r.step("a is told to revoke", a, a.beat())
	a = r.step("a still owns all", a, a.owning(t, 0, 1, 2, 3))
	b = r.step("b waits", b, b.beat())
	ask(r, "reconciling", describeConsumerGroups(a.group))
	before := a
	a = r.step("a has revoked", a, a.owning(t, 0, 1))
	ask(r, "the reply was lost", before.owning(t, 0, 1))
	ask(r, "old epoch and old partitions", before.owning(t, 0, 1, 2, 3))
	b = r.step("b gets them", b, b.beat())
	ask(r, "b leaves", b.at(-1).beat())
	ask(r, "b leaves again", b.at(-1).beat())
	a = r.step("a gets them back", a, a.beat())
	ask(r, "grow", createPartitions(t.name, 5, everyNode()))
	a = r.step("a gets the new partition", a, a.beat())
	a = r.step("a rejoins", a, a.enter())
	r.step("a unsubscribes", a, with(a.beat(), func(q *beat) { q.SubscribedTopicNames = []string{} }))

	s := member{group: r.name("static"), id: "a", instance: new("instance"), topic: t.name}
	twin := *with(new(s), func(m *member) { m.id = "b" })
	s = r.step("static", s, s.enter())
	ask(r, "its twin joins", twin.enter())
	ask(r, "its twin beats", twin.at(s.generation).beat())
	ask(r, "unknown instance", with(s.beat(), func(q *beat) { q.InstanceID = new("other") }))
	ask(r, "it pauses", s.at(-2).beat())
	ask(r, "paused", describeConsumerGroups(s.group))
	ask(r, "its twin takes over", twin.enter())
	ask(r, "it returns", s.beat())
	migrate(r, t)
	if version >= 1 {
		subscribeByPattern(r)
	}
}

// subscribeByPattern compares only the outcome, since Kafka matches patterns in the background.
func subscribeByPattern(r *run) {
	m := member{group: r.name("pattern"), id: "a"}
	r.topic("matched", 2)
	r.topic("matched-in-part", 1)
	req := with(m.enter(), func(q *beat) { q.SubscribedTopicNames, q.SubscribedTopicRegex = nil, new(r.name("m.*d")) })
	r.until("the pattern to be matched", func() bool {
		reply := peek(r, req)
		expect(nil, reply.ErrorCode)
		req.MemberEpoch = reply.MemberEpoch
		if len(reply.Assignment.Topics) > 0 {
			r.transcript.note("pattern", r.transcript.describe("", "", reflect.ValueOf(reply.Assignment)))
		}
		return len(reply.Assignment.Topics) > 0
	})
}

// migrate takes a classic group to the consumer protocol and back.
func migrate(r *run, t topic) {
	classic := r.stableGroup("mixed", new("old"), t)
	m := member{group: classic.group, id: "z", topic: t.name}
	m = r.step("join a classic group", m, m.enter())
	ask(r, "mixed group", describeConsumerGroups(m.group))
	ask(r, "the classic member beats", classic.heartbeat())
	classic = r.startJoin("the classic member rejoins", classic)()
	ask(r, "the classic member syncs", classic.sync())
	ask(r, "leave the mixed group", m.at(-1).beat())
	ask(r, "classic again", describeGroups(m.group))
	ask(r, "the classic member leaves", classic.leave())
	m = r.step("take over an empty classic group", m, m.enter())
	ask(r, "leave it", m.at(-1).beat())
	r.startJoin("take over an empty consumer group", member{group: m.group, topic: t.name})()
}

func consumerGroupDescribeCase(r *run, _ int16) {
	names := append(groupsOfEachKind(r), r.name("unknown"), "", r.name("modern"))
	ask(r, "each kind", describeConsumerGroups(names...))
	ask(r, "with operations", &kmsg.ConsumerGroupDescribeRequest{Groups: names, IncludeAuthorizedOperations: true})
	ask(r, "none", describeConsumerGroups())
	m := member{group: r.name("modern"), id: "b", instance: new("instance"), topic: r.name("t")}
	ask(r, "join", with(m.enter(), func(q *beat) { q.RackID = new("rack") }))
	ask(r, "reconciling", describeConsumerGroups(m.group))
}
