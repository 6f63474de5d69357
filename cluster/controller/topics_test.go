package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

func TestCreateTopicsRefusesWhatKafkaRefuses(t *testing.T) {
	s := threeBrokers(t)
	s.do(create(s.spec("a.b", 1, 1)))
	for _, name := range []string{"", ".", "..", "a/b", "é", strings.Repeat("x", 250), "a_b"} {
		s.refuse(create(s.spec(name, 1, 1)), kerr.InvalidTopicException)
	}
	s.refuse(create(s.spec("a.b", 1, 1)), kerr.TopicAlreadyExists)
	s.refuse(create(s.spec("x", 0, 1)), kerr.InvalidPartitions)
	s.refuse(create(s.spec("x", 1, 0)), kerr.InvalidReplicationFactor)
	s.refuse(create(s.spec("x", 1, 4)), kerr.InvalidReplicationFactor)
	s.refuse(create(s.spec("x", 1, 1, "no.such=1")), kerr.InvalidConfig)
	s.refuse(create(s.spec("x", 1<<31-1, 1)), kerr.PolicyViolation)
	s.refuse(create(s.spec("x", 1, 1), s.spec("x", 1, 1)), kerr.InvalidRequest)
	s.fence(3)
	for _, assignments := range [][]Assignment{
		{{0, nil}}, {{0, ids(1, 1)}}, {{0, ids(9)}}, {{0, ids(3)}}, {{1, ids(1)}}, {{0, ids(1)}, {0, ids(2)}}, {{0, ids(1)}, {1, ids(1, 2)}},
	} {
		spec := s.spec("x", none, none)
		spec.Assignments = assignments
		s.refuse(create(spec), kerr.InvalidReplicaAssignment)
	}
	s.do(request{CreateTopics: []topicSpec{s.spec("x", 1, 1)}, ValidateOnly: true})
	if s.image.TopicCount() != 1 {
		t.Fatal("a refused or merely validated topic exists")
	}
}

func TestRepeatedRequestsSucceedOnce(t *testing.T) {
	s := threeBrokers(t)
	spec := s.spec("t", 1, 3)
	for _, req := range []request{
		create(spec),
		{CreatePartitions: []NewPartitions{{Topic: "t", Count: 300}}},
		{DeleteTopics: []protocol.TopicID{spec.ID}},
		{Unregister: new(int32(3))},
	} {
		s.do(req)
		req.Retry = true
		if s.do(req); len(s.plan) > 0 {
			t.Fatalf("%s wrote again", encode(req))
		}
	}
}

func TestRecreatedTopicHasANewIDAndTheOldOneATombstone(t *testing.T) {
	s := threeBrokers(t).place(ids(1), "retention.ms=5")
	old := s.partitionID().Topic
	s.step(func(m *machine) {
		m.handle(&request{DeleteTopics: []protocol.TopicID{old}})
		m.handle(new(create(s.spec("t", 2, 1))))
	})
	topic := s.image.Topic("t")
	if topic.ID == old || len(topic.Configs) > 0 || !s.image.Deleted(old) || s.image.Deleted(topic.ID) || s.image.TopicByID(old) != nil {
		t.Fatalf("%+v", topic)
	}
	s.refuse(request{DeleteTopics: []protocol.TopicID{old}}, kerr.UnknownTopicID)
}

func TestCreatePartitions(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2))
	grow := func(topic string, count int32, assignments ...[]int32) request {
		return request{CreatePartitions: []NewPartitions{{topic, count, assignments}}}
	}
	s.refuse(grow("nope", 2), kerr.UnknownTopicOrPartition)
	s.refuse(grow("t", 1), kerr.InvalidPartitions)
	s.refuse(grow("t", -5), kerr.InvalidPartitions)
	s.refuse(grow("t", 1<<31-1), kerr.PolicyViolation)
	s.refuse(grow("t", 3, ids(1, 2)), kerr.InvalidReplicaAssignment)
	s.refuse(grow("t", 2, ids(1)), kerr.InvalidReplicaAssignment)
	s.do(grow("t", 2, ids(3, 1)))
	s.do(grow("t", 4))
	if got := s.image.Topic("t").Partitions; len(got) != 4 || got[1].Leader != 3 || len(got[3].ISR) != 2 {
		t.Fatalf("%+v", got)
	}
}

func TestPlacementSpreadsOverRacksAndBrokers(t *testing.T) {
	for _, test := range []struct {
		racks           string
		factor, perRack int
	}{{"aaa", 3, 3}, {"abc", 2, 1}, {"aabbcc", 3, 1}, {"aabbcc", 5, 2}, {"aabbc", 5, 2}, {"aaaab", 2, 1}} {
		s := newScenario(t, strings.Split(test.racks, "")...)
		s.do(create(s.spec("t", int32(20*len(test.racks)), int16(test.factor))))
		leads, heirs := map[int32]int{}, map[int32]bool{}
		for _, p := range s.image.Topic("t").Partitions {
			leads[p.Leader]++
			if p.Leader == int32(len(test.racks)) {
				heirs[p.Replicas[1]] = true
			}
			inRack := map[string]int{}
			for _, id := range p.Replicas {
				if inRack[s.image.Brokers[id].Rack]++; inRack[s.image.Brokers[id].Rack] > test.perRack {
					t.Fatalf("%v: replicas %v crowd a rack", test, p.Replicas)
				}
			}
		}
		for id := range s.image.Brokers {
			if leads[id] != 20 || len(heirs) < 2 {
				t.Fatalf("%v: leaders %v, heirs %v", test, leads, heirs)
			}
		}
	}
}

func TestFactorIsKeptWhileABrokerIsDown(t *testing.T) {
	s := threeBrokers(t)
	s.fence(1)
	s.do(create(s.spec("t", 1, 3)))
	s.expect("isr=2,3 min=2 elr=")
}

func TestLargeChangesTakeFewRoundTrips(t *testing.T) {
	s := threeBrokers(t)
	s.do(create(s.spec("wide", 10_000, 3)))
	if got := len(slices.Concat(s.plan...)); got != 1 {
		t.Fatalf("creating took %d transactions", got)
	}
	s.fence(1)
	if got := len(slices.Concat(s.plan...)); got != 1 {
		t.Fatalf("failing over took %d transactions", got)
	}
	var specs []topicSpec
	for i := range 2000 {
		specs = append(specs, s.spec(fmt.Sprint("narrow", i), 1, 3))
	}
	s.do(create(specs...))
	if s.fence(2); len(s.plan) > 3 {
		t.Fatalf("failing over many topics took %d waves", len(s.plan))
	}
}

func TestReassignmentCompletesOnceTheNewReplicasAreInSync(t *testing.T) {
	s := newScenario(t, "", "", "", "", "").place(ids(1, 2, 3))
	s.do(move(4, 5, 3))
	s.expect("leader=1 epoch=0 replicas=4,5,3,1,2 adding=4,5 removing=1,2")
	s.setISR(1, 2, 3, 4)
	s.expect("leader=1 adding=4,5")
	s.setISR(1, 2, 3, 4, 5)
	s.expect("leader=4 epoch=1 replicas=4,5,3 isr=3,4,5 adding= removing=")
	s.do(move(3, 4, 5))
	s.expect("leader=4 epoch=1 replicas=3,4,5 adding=")
}

func TestChangingTheFactor(t *testing.T) {
	s := threeBrokers(t).place(ids(1))
	s.refuse(request{Reassign: []Reassignment{{t0, ids(1, 2), true}}}, kerr.InvalidReplicationFactor)
	s.refuse(request{Reassign: []Reassignment{{t0, []int32{}, false}}}, kerr.InvalidReplicaAssignment)
	s.do(move(1, 2, 3))
	s.expect("min=1 adding=2,3") // Writes go on while the new replicas copy.
	s.setISR(1, 2, 3)
	s.expect("min=2 adding=")
	s.setISR(1, 2)
	s.do(move(3)) // The replica that is to stay lags.
	s.expect("leader=1 removing=1,2")
	s.setISR(1, 2, 3)
	s.expect("leader=3 replicas=3 min=1")
}

func TestCancellingAReassignment(t *testing.T) {
	s := newScenario(t, "", "", "", "", "").place(ids(2, 1))
	s.refuse(move(), kerr.NoReassignmentInProgress)
	s.do(move(3, 4))
	s.setISR(1, 2, 3)
	s.do(move(1, 5))
	s.expect("replicas=1,5,3,2 adding=5 removing=3,2")
	s.do(move())
	s.expect("leader=2 replicas=2,1 isr=1,2 adding= removing=")

	s.do(setConfig(config.ScopeTopic, "t", minISRSetting, "1"))
	s.do(move(3, 4))
	s.setISR(1, 2, 3)
	s.fence(1, 2)
	s.expect("leader=3 isr=3")
	s.refuse(move(), kerr.InvalidReplicaAssignment) // Only a new replica has every record.
}

func TestInternalTopicsGainReplicasAsTheClusterGrows(t *testing.T) {
	for settings, want := range map[string]int{"offsets.topic.num.partitions=4": 3, "offsets.topic.replication.factor=1": 1} {
		s := newScenario(t, "")
		spec, err := internalTopic(testConfig(t, settings), protocol.OffsetsTopic)
		if err != nil {
			t.Fatal(err)
		}
		spec.ID = s.id()
		s.do(create(spec))
		catchUp := func(m *machine) {
			m.eachPartition(func(id protocol.PartitionID, _ *metadata.Partition) {
				m.update(id, func(p *metadata.Partition) { setISR(p, p.Replicas) })
			})
		}
		for id := int32(2); id <= 4; id++ {
			s.start(id)
		}
		s.step(catchUp)
		s.step(catchUp)
		for _, p := range s.image.Topic(protocol.OffsetsTopic).Partitions {
			if len(p.Replicas) != want || p.Reassigning() || p.Leader != 1 {
				t.Fatalf("%s: %+v", settings, p)
			}
		}
	}
}

func TestAlterConfigs(t *testing.T) {
	s := threeBrokers(t).place(ids(1), "retention.ms=5")
	s.refuse(setConfig(config.ScopeTopic, "nope", "retention.ms", "1"), kerr.UnknownTopicOrPartition)
	s.refuse(setConfig(config.ScopeTopic, "t", "retention.ms", "soon"), kerr.InvalidConfig)
	s.refuse(setConfig(config.ScopeTopic, "t", "leader.replication.throttled.replicas", strings.Repeat("1:1,", maxConfigBytes/4)+"1:1"), kerr.InvalidConfig)
	s.refuse(setConfig(config.ScopeBroker, "9", minISRSetting, "1"), kerr.InvalidRequest)
	s.do(setConfig(config.ScopeTopic, "t", "retention.bytes", "7"))
	if got := s.image.Topic("t").Configs; len(got) != 2 {
		t.Fatal(got)
	}
	replace := setConfig(config.ScopeTopic, "t", "segment.ms", "9")
	replace.AlterConfigs[0].Replace = true
	s.do(replace)
	s.do(setConfig(config.ScopeGroup, "a/b", "consumer.session.timeout.ms", "50000"))
	if got := s.image.Topic("t").Configs; len(got) != 1 || len(s.image.GroupConfigs("a/b")) != 1 {
		t.Fatal(got)
	}
}
