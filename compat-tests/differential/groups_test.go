package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is a value: a copy is the same member, frozen in time. generation also holds a member epoch.
type member struct {
	group, id  string
	instance   *string
	generation int32
	topic      string
}

// outsider is a client that has not joined.
func (r *run) outsider(short string) member { return member{group: r.name(short), generation: -1} }

func (m member) at(generation int32) member {
	m.generation = generation
	return m
}

// eachImpostor calls try with every way of getting m's identity wrong.
func (m member) eachImpostor(try func(label string, impostor member)) {
	try("unknown member", *with(new(m), func(m *member) { m.id, m.instance = "stranger", nil }))
	try("wrong member of the instance", *with(new(m), func(m *member) { m.id = "stranger" }))
	try("unknown instance", *with(new(m), func(m *member) { m.instance = new("stranger") }))
	try("generation behind", m.at(m.generation-1))
	try("generation ahead", m.at(m.generation+1))
	try("unknown group", *with(new(m), func(m *member) { m.group += "-unknown" }))
}

func (m member) join() *kmsg.JoinGroupRequest {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{m.topic}}).AppendTo(nil)
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: 300_000, RebalanceTimeoutMillis: 300_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}},
	}
}

// sync gives each of the members an empty assignment that names it in its user data.
func (m member) sync(members ...member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, ProtocolType: new("consumer"), Protocol: new("range")}
	for i, other := range members {
		assignment := (&kmsg.ConsumerMemberAssignment{UserData: fmt.Append(nil, "member ", i)}).AppendTo(nil)
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: assignment})
	}
	return req
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

func (m member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

// startJoin gets a member ID if the version needs one, and returns the function that awaits the join.
func (r *run) startJoin(label string, m member) func() member {
	if m.id == "" && r.version(kmsg.JoinGroup) >= 4 && (m.instance == nil || r.version(kmsg.JoinGroup) == 4) {
		m.id = ask(r, label+" without an ID", m.join()).MemberID
	}
	await := start(r, label, m.join())
	return func() member {
		reply := await()
		m.id, m.generation = reply.MemberID, reply.Generation
		return m
	}
}

func (r *run) stableGroup(short string, instance *string, t topic) member {
	m := r.startJoin("found "+short, member{group: r.name(short), instance: instance, topic: t.name})()
	ask(r, "sync "+short, m.sync(m))
	return m
}

// disturb starts a rebalance with a new member, and returns the function that awaits its join.
func (r *run) disturb(m member) func() member {
	await := r.startJoin("newcomer", member{group: m.group, topic: m.topic})
	r.until("a rebalance", func() bool { return peek(r, m.heartbeat()).ErrorCode == kerr.RebalanceInProgress.Code })
	return await
}

// eachGroupState takes a group through its life, calling visit with its first member in each state.
func (r *run) eachGroupState(t topic, instance *string, visit func(state string, m member)) {
	m := r.stableGroup("g", instance, t)
	visit("stable", m)
	awaitOther := r.disturb(m)
	visit("preparing", m)
	m = r.startJoin("rejoin", m)()
	other := awaitOther()
	visit("completing", m)
	ask(r, "sync", m.sync(m, other))
	ask(r, "leave", other.leave())
	ask(r, "leave", m.leave())
	visit("empty", m)
}

func findCoordinatorCase(r *run, version int16) {
	find := func(label string, kind int8, keys ...string) {
		ask(r, label, &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys})
	}
	find("group", 0, "g")
	find("transaction", 1, "t")
	find("empty key", 0, "")
	find("empty transactional ID", 1, "")
	find("several", 0, "a", "b", "a")
	find("malformed share key", 2, "g")
	find("unknown kind", 9, "g")
	if version >= 4 {
		ask(r, "no keys", &kmsg.FindCoordinatorRequest{})
	}
}

func joinGroupCase(r *run, version int16) {
	type request = kmsg.JoinGroupRequest
	refused := func(stage string, m member) {
		try := func(label string, change func(*request)) { ask(r, stage+" "+label, with(m.join(), change)) }
		try("empty group ID", func(q *request) { q.Group = "" })
		try("short session", func(q *request) { q.SessionTimeoutMillis = 1 })
		try("long session", func(q *request) { q.SessionTimeoutMillis = 1_800_001 })
		try("unknown member", func(q *request) { q.MemberID = "stranger" })
		try("no protocol type", func(q *request) { q.ProtocolType = "" })
		try("no protocols", func(q *request) { q.Protocols = nil })
	}
	refused("new group:", r.outsider("refused"))
	ask(r, "what refusals leave", describeGroups(r.name("refused")))

	m := r.stableGroup("g", nil, topic{})
	refused("live group:", r.outsider("g"))
	ask(r, "other protocol type", with(r.outsider("g").join(), func(q *request) { q.ProtocolType = "connect" }))
	ask(r, "other protocol", with(m.join(), func(q *request) { q.Protocols[0].Name = "sticky" }))
	awaitOther := r.disturb(m)
	m = r.startJoin("rejoin", m)()
	other := awaitOther()
	ask(r, "the leader retries", m.join())
	ask(r, "a follower retries", other.join())
	ask(r, "sync", m.sync(m, other))
	ask(r, "a follower rejoins unchanged", other.join())
	ask(r, "leave", other.leave())
	ask(r, "the leader rejoins", m.join())

	// Connect and Schema Registry put their own bytes in the metadata.
	for _, kind := range []string{"connect", "sr"} {
		req := &request{Group: r.name(kind), SessionTimeoutMillis: 300_000, ProtocolType: kind, RebalanceTimeoutMillis: 300_000,
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "v1", Metadata: []byte{0xff}}, {Name: "v0", Metadata: []byte{}}}}
		if version >= 4 {
			req.MemberID = ask(r, kind+" without an ID", req).MemberID
		}
		ask(r, kind, req)
	}
	if version >= 5 {
		static := r.stableGroup("static", new("instance"), topic{})
		restarted := r.startJoin("restart", member{group: static.group, instance: static.instance})()
		ask(r, "the old process", static.join())
		ask(r, "unknown instance", with(restarted.join(), func(q *request) { q.InstanceID = new("other") }))
		ask(r, "the assignment stays", restarted.sync())
	}
}

func syncGroupCase(r *run, _ int16) {
	type request = kmsg.SyncGroupRequest
	r.eachGroupState(topic{}, new("instance"), func(state string, m member) {
		m.eachImpostor(func(label string, m member) {
			// Old versions carry no instance ID, so this one would end the rebalance.
			if state != "completing" || label != "unknown instance" {
				ask(r, state+" "+label, m.sync())
			}
		})
		ask(r, state+" empty group ID", with(m.sync(), func(q *request) { q.Group = "" }))
		if state != "completing" {
			ask(r, state, m.sync())
			ask(r, state+" other protocol", with(m.sync(), func(q *request) { q.Protocol = new("sticky") }))
			ask(r, state+" other protocol type", with(m.sync(), func(q *request) { q.ProtocolType = new("connect") }))
			ask(r, state+" no protocol", with(m.sync(), func(q *request) { q.ProtocolType, q.Protocol = nil, nil }))
		}
	})
	m := r.startJoin("join", r.outsider("forgetful"))()
	ask(r, "left out of the assignment", m.sync(member{id: "stranger"}))
}

func heartbeatCase(r *run, _ int16) {
	r.eachGroupState(topic{}, new("instance"), func(state string, m member) {
		ask(r, state, m.heartbeat())
		m.eachImpostor(func(label string, m member) { ask(r, state+" "+label, m.heartbeat()) })
	})
	ask(r, "empty group ID", member{}.heartbeat())
	ask(r, "member of the consumer protocol", r.consumerGroup("modern", r.unknownTopic()).heartbeat())
}

func leaveGroupCase(r *run, version int16) {
	m := r.stableGroup("g", new("instance"), topic{})
	m.eachImpostor(func(label string, impostor member) {
		if impostor.generation == m.generation && (version >= 3 || label != "unknown instance") {
			ask(r, label, impostor.leave())
		}
	})
	ask(r, "empty group ID", member{id: m.id}.leave())
	ask(r, "nobody", &kmsg.LeaveGroupRequest{Group: m.group})
	ask(r, "by instance alone", member{group: m.group, instance: m.instance}.leave())
	ask(r, "leave", m.leave())
	ask(r, "again", m.leave())
	ask(r, "afterwards", describeGroups(m.group))
	m.instance = nil
	m.id = ask(r, "get an ID", r.outsider("g").join()).MemberID
	ask(r, "before joining", m.leave())
	modern := r.consumerGroup("modern", r.unknownTopic())
	ask(r, "member of the consumer protocol", modern.leave())
	ask(r, "its group afterwards", describeConsumerGroups(modern.group))
}

// groupsOfEachKind makes a classic group, a consumer-protocol group, an emptied one of each, and one with only offsets.
func groupsOfEachKind(r *run) (names []string) {
	t := r.topic("t", 2)
	classic, emptied := r.stableGroup("classic", nil, t), r.stableGroup("classic-empty", nil, t)
	ask(r, "leave", emptied.leave())
	modern, left := r.consumerGroup("modern", t), r.consumerGroup("modern-empty", t)
	ask(r, "leave", left.at(-1).beat())
	for _, m := range []member{classic, modern, r.outsider("offsets")} {
		ask(r, "commit", m.commit(t, 0, 1))
	}
	return []string{classic.group, emptied.group, modern.group, left.group, r.name("offsets")}
}

func describeGroupsCase(r *run, _ int16) {
	r.eachGroupState(topic{}, new("instance"), func(state string, m member) {
		ask(r, state, describeGroups(m.group))
	})
	names := append(groupsOfEachKind(r), r.name("unknown"), r.name("classic"))
	ask(r, "each kind", describeGroups(names...))
	ask(r, "with operations", &kmsg.DescribeGroupsRequest{Groups: names, IncludeAuthorizedOperations: true})
	ask(r, "none", describeGroups())
}

func listGroupsCase(r *run, _ int16) {
	groupsOfEachKind(r)
	ask(r.own(), "all", &kmsg.ListGroupsRequest{})
	for _, filter := range [][]string{{"Stable"}, {"EMPTY", " stable "}, {"nonsense"}, {""}} {
		ask(r.own(), fmt.Sprint("states ", filter), &kmsg.ListGroupsRequest{StatesFilter: filter})
	}
	for _, filter := range [][]string{{"classic"}, {"Consumer", "share"}, {"nonsense"}} {
		ask(r.own(), fmt.Sprint("types ", filter), &kmsg.ListGroupsRequest{TypesFilter: filter})
	}
}

func deleteGroupsCase(r *run, _ int16) {
	names := groupsOfEachKind(r)
	ask(r, "each kind", &kmsg.DeleteGroupsRequest{Groups: slices.Concat(names, []string{r.name("unknown"), r.name("offsets")})})
	ask(r, "again", &kmsg.DeleteGroupsRequest{Groups: names})
	ask(r, "none", &kmsg.DeleteGroupsRequest{})
	ask(r.own(), "what is left", &kmsg.ListGroupsRequest{})
	ask(r, "the offsets are gone", offsetFetch(r.name("offsets")))
}
