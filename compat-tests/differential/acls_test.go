package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// aclScripts each have a user of the same name, who starts without rights.
var aclScripts = map[string]func(v visit, user string){
	"patterns":     patternsScript,
	"hidden":       hiddenTopicsScript,
	"creation":     creationScript,
	"idempotence":  idempotenceScript,
	"transactions": transactionsScript,
	"sessions":     sessionsScript,
	"queues":       shareSessionsScript,
	"expressions":  expressionsScript,
	"management":   managementScript,
}

func from(host string, b binding) binding {
	b.Host = host
	return b
}

// outcome checks what the comparison cannot: that both brokers gave the answer which the script is about.
func outcome(reply kmsg.Response, code *kerr.Error) {
	if code == nil && isDenial(reply) || code != nil && !hasCode(reply, code) {
		panic(fmt.Sprintf("want %v, got %+v", code, reply))
	}
}

// patternsScript reads each outcome from the topic's authorized operations.
func patternsScript(v visit, user string) {
	for i, acls := range []func(name string) []binding{
		func(t string) []binding {
			return []binding{allow(user, "all_topic", t), deny("*", "write_topic", t+"...")}
		},
		func(t string) []binding {
			return []binding{allow(user, "read_topic", t), deny(user, "describe_topic", t)}
		},
		func(t string) []binding {
			return []binding{allow(user, "write_topic", t), deny(user, "write_topic", t)}
		},
		func(t string) []binding { return []binding{allow("*", "alter_topic", t[:len(t)-1]+"...")} },
		func(t string) []binding {
			return []binding{allow(user, "read_topic", t+"x..."), allow(user, "read_topic", t[:len(t)-1])}
		},
		func(t string) []binding {
			return []binding{allow(user, "alterconfigs_topic", t), allow(user, "describe_topic", t)}
		},
		func(t string) []binding { return []binding{allow(user, "all_topic", t), deny(user, "all_topic", t)} },
		func(t string) []binding {
			return []binding{from("127.0.0.1", allow(user, "read_topic", t)), from("127.0.0.2", allow(user, "write_topic", t)), from("localhost", deny(user, "all_topic", t))}
		},
		func(t string) []binding {
			return []binding{from("127.0.0.0/8", allow(user, "all_topic", t)), from("127.0.0.1/31", deny(user, "read_topic", t)), from("::/0", deny(user, "all_topic", t))}
		},
	} {
		name := v.name(fmt.Sprint(i, "t"))
		v.grant(acls(name)...)
		v.as(user, fmt.Sprint("set ", i), withOperations(metadata(name)))
	}
	v.grant(allow(user, "delete_topic", "*"), allow(user, "read_topic", "*..."))
	outcome(v.as(user, "wildcard", withOperations(metadata(v.name("any")))), nil)
}

// hiddenTopicsScript shows that without Describe, a topic that exists looks like one that does not.
func hiddenTopicsScript(v visit, user string) {
	seen, hidden, unknown := v.topic("seen", 1), v.topic("hidden", 1), v.unknownTopic()
	v.grant(allow(user, "read_topic", seen.name), allow(user, "all_group", v.name("g")))
	ask(v.run, "commit", v.outsider("g").commit(seen, 0, 1))
	ask(v.run, "commit", v.outsider("g").commit(hidden, 0, 1))
	for _, t := range []topic{hidden, unknown} {
		label := strings.TrimPrefix(t.name, v.prefix)
		for _, byName := range []bool{false, true} {
			for key, version := range map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.Fetch: 12, kmsg.OffsetCommit: 9, kmsg.OffsetFetch: 9} {
				if delete(v.pinned, key); byName {
					v.pin(key, version)
				}
			}
			for _, req := range []kmsg.Request{produce(t, 0, records(1)), fetch(t, 0, 0, 9), v.outsider("g").commit(t, 0, 1), offsetFetch(v.name("g"), seen, t)} {
				if reply := v.as(user, fmt.Sprint(label, " by name ", byName, " ", kmsg.NameForKey(req.Key())), req); byName {
					outcome(reply, kerr.TopicAuthorizationFailed)
				}
			}
		}
		for _, req := range []kmsg.Request{
			withOperations(metadata(seen.name, t.name)), describePartitionsOf(seen.name, t.name), listOffsets(t, -1, 0, 9), deleteRecords(t, 0, 0),
			describeProducers(t, 0), deleteTopics(t.name), createPartitions(t.name, 2), createTopics(newTopic(t.name, 1)),
			describeConfigs(kmsg.ConfigResourceTypeTopic, t.name), offsetDelete(v.name("g"), t, 0),
		} {
			outcome(v.as(user, label+" "+kmsg.NameForKey(req.Key()), req), kerr.TopicAuthorizationFailed)
		}
		v.as(user, label+" metadata by ID", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}})
		v.as(user, label+" deletion by ID", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: t.id}}})
	}
	v.as(user, "deletion by ID", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: seen.id}}})
	v.run = v.own()
	v.as(user, "all offsets", offsetFetch(v.name("g")))
	v.as(user, "all partitions", describePartitionsOf())
	listed := v.as(user, "all topics", &kmsg.MetadataRequest{}).(*kmsg.MetadataResponse).Topics
	if slices.ContainsFunc(listed, func(t kmsg.MetadataResponseTopic) bool { return t.TopicID == hidden.id }) {
		panic("the hidden topic is listed")
	}
}

func creationScript(v visit, user string) {
	create := func(label, short string) bool {
		req := withOperations(metadata(v.name(short)))
		req.AllowAutoTopicCreation = true
		if label == "" { // weir answers with the new topic, and Kafka does not yet.
			v.transcript, label = newTranscript(v.prefix), "unrecorded"
		}
		return !isDenial(v.as(user, label, req))
	}
	exists := func(short string) bool { return peek(v.run, metadata(v.name(short))).Topics[0].ErrorCode == 0 }
	v.grant(allow(user, "describe_topic", v.name("described")), allow(user, "create_topic", v.name("blind")),
		allow(user, "create_topic", v.name("both")), allow(user, "write_topic", v.name("both")))
	refused := !create("may only describe", "described") && !create("may only create", "blind")
	recorded := v.transcript
	created := create("", "both")
	v.transcript = recorded
	v.until("the topic", func() bool { return exists("both") })
	if !refused || !created || exists("described") || exists("blind") {
		panic("auto-creation does not need both Create and Describe")
	}
}

func idempotenceScript(v visit, user string) {
	try := func(label string, want *kerr.Error) {
		outcome(v.as(user, label, initProducerID(nil, noProducer)), want)
	}
	try("no rights", kerr.ClusterAuthorizationFailed)
	v.grant(allow(user, "read_topic", v.name("a")), allow(user, "write_topic", v.name("bb")), deny(user, "write_topic", v.name("b...")))
	try("a write that is overruled", kerr.ClusterAuthorizationFailed)
	v.grant(allow(user, "write_topic", v.name("c...")))
	try("a write on some topic", nil)
	outcome(v.as(holderOf("idempotentwrite_cluster"), "IdempotentWrite", initProducerID(nil, noProducer)), nil)
}

func transactionsScript(v visit, user string) {
	open, closed, p := v.topic("open", 1), v.topic("closed", 1), v.transactionalProducer("p")
	v.grant(allow(user, "write_topic", open.name), allow(user, "write_topic", "__consumer_offsets"))
	outcome(v.as(user, "produce without the ID", p.produce(open, 0, 0)), kerr.TransactionalIDAuthorizationFailed)
	v.as(user, "find its coordinator", &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKeys: []string{p.name}})
	v.grant(allow(user, "write_transactionalid", p.name))
	outcome(v.as(user, "produce", p.produce(open, 0, 0)), nil)
	outcome(v.as(user, "produce elsewhere", p.produce(closed, 0, 0)), kerr.TopicAuthorizationFailed)
	both := p.add(open, 0)
	both.Topics = append(both.Topics, p.add(closed, 0).Topics...)
	outcome(v.as(user, "add both", both), kerr.OperationNotAttempted)
	outcome(v.as(user, "add offsets as partitions", p.add(topic{name: "__consumer_offsets"}, 0)), kerr.TopicAuthorizationFailed)
	ask(v.run, "add", p.add(closed, 0))
	v.as(user, "describe", describeTransactions(p.name))
}

// sessionsScript takes a right away from a reader whose session already holds the topic.
func sessionsScript(v visit, user string) {
	t, right := v.filledTopic(), allow(user, "read_topic", v.name("t"))
	v.grant(right)
	session := v.as(user, "open", with(fetch(t, 2, 0), func(q *kmsg.FetchRequest) { q.SessionEpoch = 0 })).(*kmsg.FetchResponse).SessionID
	epoch := int32(0)
	next := func(label string, want *kerr.Error) {
		epoch++
		outcome(v.as(user, label, with(fetch(t, 0), func(q *kmsg.FetchRequest) { q.SessionID, q.SessionEpoch, q.Topics = session, epoch, nil })), want)
	}
	next("idle", nil)
	v.revoke(right)
	next("revoked while idle", kerr.TopicAuthorizationFailed)
	ask(v.run, "more", produce(t, 0, records(3)))
	next("revoked with records waiting", kerr.TopicAuthorizationFailed)
	v.grant(right)
	next("granted again", nil)
	v.as(holderOf(), "someone else's session", with(fetch(t, 0), func(q *kmsg.FetchRequest) { q.SessionID, q.SessionEpoch, q.Topics = session, epoch+1, nil }))
	for _, version := range []int16{4, 12, 18} {
		v.pin(kmsg.Fetch, version)
		asFollower := with(fetch(t, 0, 0), func(q *kmsg.FetchRequest) {
			if q.ReplicaID = 2; version >= 15 {
				q.ReplicaState.ID = 2
			}
		})
		outcome(v.as(user, fmt.Sprint("as a follower at v", version), asFollower), kerr.TopicAuthorizationFailed)
	}
}

// expressionsScript records only the end, since Kafka resolves an expression between heartbeats.
func expressionsScript(v visit, user string) {
	seen := v.topic("seen", 1)
	v.topic("hidden", 1)
	v.grant(allow(user, "read_group", v.name("g")), allow(user, "read_topic", seen.name))
	m, recorded := member{group: v.name("g"), id: "a"}, v.transcript
	v.transcript = newTranscript(v.prefix)
	req := with(m.enter(), func(q *beat) { q.SubscribedTopicNames, q.SubscribedTopicRegex = nil, new(v.prefix+".*") })
	var assigned []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic
	v.until("an assignment", func() bool {
		reply := v.as(user, "beat", req).(*kmsg.ConsumerGroupHeartbeatResponse)
		must(kerr.ErrorForCode(reply.ErrorCode))
		if req = m.at(reply.MemberEpoch).beat(); reply.Assignment != nil {
			assigned = reply.Assignment.Topics
		}
		return len(assigned) > 0
	})
	if v.transcript = recorded; len(assigned) != 1 || assigned[0].TopicID != seen.id {
		panic(fmt.Sprint("assigned ", assigned))
	}
}

func managementScript(v visit, user string) {
	r, good := v.run, allow(user, "read_topic", v.name("ab"))
	for version := int16(1); version <= 3; version++ {
		r.pin(kmsg.CreateACLs, version)
		for label, change := range map[string]func(*binding){
			"good": func(*binding) {}, "no name": func(b *binding) { b.ResourceName = "" }, "no colon": func(b *binding) { b.Principal = user },
			"no host": func(b *binding) { b.Host = "" }, "bad network": func(b *binding) { b.Host = "10.0.0.0/33" },
			"another cluster": func(b *binding) { b.ResourceType = kmsg.ACLResourceTypeCluster },
		} {
			ask(r, fmt.Sprint("v", version, " ", label), createACLs(*with(new(good), change), good))
		}
	}
	r.grant(allow(user, "write_topic", v.name("a...")), deny(user, "all_group", v.name("ab")), from("10.0.0.1", allow(user, "read_topic", v.name("abc..."))),
		allow(user, "describe_transactionalid", "*"), allow(user, "createtokens_user", v.name("u")), allow(user, "describe_delegationtoken", v.name("d")))
	list := func(label string, req *kmsg.DescribeACLsRequest) {
		r.barrier()
		req.Principal = new("User:" + user)
		var found []string
		for _, resource := range peek(r, req).Resources {
			for _, a := range resource.ACLs {
				found = append(found, fmt.Sprint(resource.ResourceType, resource.ResourcePatternType, resource.ResourceName, a.Host, a.Operation, a.PermissionType))
			}
		}
		slices.Sort(found)
		r.transcript.note(label, strings.ReplaceAll(fmt.Sprint(found), r.prefix, ""))
	}
	for kind := kmsg.ACLResourcePatternTypeAny; kind <= kmsg.ACLResourcePatternTypePrefixed; kind++ {
		for _, name := range []string{v.name("a"), v.name("ab"), "*"} {
			list(fmt.Sprint(kind, " ", strings.TrimPrefix(name, v.prefix)), describeACLs(kind, name))
		}
		list(fmt.Sprint(kind, " of any name"), with(describeACLs(kind, ""), func(q *kmsg.DescribeACLsRequest) { q.ResourceName = nil }))
	}
	ask(r, "delete under two filters", deleteACLs(good, good))
	ask(r, "delete nothing", deleteACLs(good))
	list("what is left", describeACLs(kmsg.ACLResourcePatternTypeMatch, v.name("abcd")))
}
