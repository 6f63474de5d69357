package controller

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

func TestFencingNeverRemovesTheLastISRMember(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.expect("leader=1 epoch=0 isr=1,2,3 min=2")
	s.fence(1)
	s.expect("leader=2 epoch=1 isr=2,3 elr=")
	s.fence(3)
	s.expect("leader=2 epoch=1 isr=2 elr=3")
	s.fence(2)
	s.expect("leader=-1 epoch=2 isr=2 elr=3")
	s.unfence(1) // It left while two others were taking writes.
	s.expect("leader=-1")
	s.unfence(2)
	s.expect("leader=2 epoch=3 isr=2 elr=3")
}

func TestBrokersFencedTogetherAreNotElectedForEachOther(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.fence(1, 2)
	s.expect("leader=3 epoch=1 isr=3 elr=1,2")
}

func TestRestartStartsANewLeaderEpochUnderTheNewRegistration(t *testing.T) {
	s := newScenario(t, "").place(ids(1))
	before := s.member(1)
	s.start(1)
	s.expect("leader=1 epoch=1 isr=1")
	if s.member(1).BrokerEpoch <= before.BrokerEpoch {
		t.Fatal("the broker epoch did not rise")
	}
	s.start(1, lostUnsynced)
	s.expect("leader=1 epoch=2 isr=1")
	s.refuse(request{ShutDown: &before}, kerr.StaleBrokerEpoch)
}

func TestEligibleReplicaIsElectedWhenTheLastInSyncOneLostItsTail(t *testing.T) {
	for name, damage := range map[string]func(*scenario, *registration){
		"not syncing": func(_ *scenario, r *registration) { r.LostUnsynced = true },
		"new disk":    (*scenario).onNewDisk,
		"log missing": func(s *scenario, r *registration) { r.Missing = []protocol.PartitionID{s.partitionID()} },
	} {
		t.Run(name, func(t *testing.T) {
			s := threeBrokers(t).place(ids(1, 2, 3))
			s.fence(3)
			s.fence(2)
			s.fence(1)
			s.start(1, func(r *registration) { damage(s, r) })
			s.unfence(3)
			s.expect("leader=-1 isr= elr=2")
			s.start(2)
			s.expect("leader=2 isr=2 elr=")
		})
	}
}

func TestEligibilityEndsWhenTheWatermarkCanMoveAgain(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.setISR(1)
	s.expect("elr=2,3")
	s.setISR(1, 2)
	s.expect("elr=")
	for _, lower := range []request{
		setConfig(config.ScopeBroker, "3", minISRSetting, "1"),
		setConfig(config.ScopeBroker, "", minISRSetting, "1"),
		setConfig(config.ScopeTopic, "t", minISRSetting, "1"),
	} {
		s := threeBrokers(t).place(ids(1, 2, 3))
		s.setISR(1)
		s.do(lower)
		s.expect("min=1 elr=")
	}
}

func TestMinISRFollowsTheBrokersSettingsRatherThanTheControllers(t *testing.T) {
	s := newScenario(t)
	for id := range int32(3) {
		s.start(id, func(r *registration) { r.Broker.MinISR = staticMinISR(testConfig(t, "min.insync.replicas=1")) })
	}
	s.place(ids(0, 1, 2)).expect("min=1")
}

func TestLongestLogLeadsWhenEveryReplicaRestarted(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.fence(1, 2, 3)
	s.start(1, lostUnsynced)
	s.start(2, lostUnsynced)
	s.expectAsked()
	s.start(3, lostUnsynced)
	s.expect("leader=-1 isr= elr=")
	s.expectAsked(1, 2, 3)

	stale := s.logEnd(1, 0, 999)
	stale.LogEnds.Ends[0].ReadInEpoch--
	s.do(stale)
	s.do(s.logEnd(2, 1, 70))
	s.expectAsked(1, 3)
	s.start(2, lostUnsynced) // What it reported may be gone.
	s.expectAsked(1, 2, 3)
	s.newController()
	s.expectAsked(1, 2, 3)

	s.do(s.logEnd(1, 0, 90))
	s.do(s.logEnd(2, 1, 50))
	s.expect("leader=-1")
	s.do(s.logEnd(3, 1, 60))
	s.expect("leader=3 isr=3")
	s.expectAsked()
}

func TestEligibleReplicasAreComparedByTheirLogs(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.setISR(1)
	s.start(1)
	s.expectAsked(1, 2, 3)
	s.do(s.logEnd(1, 0, 10))
	s.do(s.logEnd(2, none, 11)) // Retention has emptied it.
	s.fence(3)
	s.expect("leader=2 isr=2 elr=1,3")
}

func TestWipedBrokerLeavesTheISRBeforeItCanLead(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2), "min.insync.replicas=1")
	s.setISR(1)
	s.fence(1)
	s.start(1, s.onNewDisk)
	s.expect("leader=-1 isr= elr=")
	s.refuse(uncleanElection, kerr.RequestTimedOut)
	s.do(s.logEnd(1, none, 0))
	s.do(s.logEnd(2, 0, 5))
	s.expect("leader=2 isr=2")
}

func TestUncleanElection(t *testing.T) {
	stranded := func() *scenario {
		s := threeBrokers(t).place(ids(1, 2, 3), "min.insync.replicas=1")
		s.setISR(1)
		s.fence(1)
		s.expect("leader=-1 isr=1")
		s.expectAsked()
		return s
	}
	for name, allow := range map[string]func(*scenario){
		"topic setting":   func(s *scenario) { s.do(setConfig(config.ScopeTopic, "t", uncleanSetting, "true")) },
		"cluster setting": func(s *scenario) { s.do(setConfig(config.ScopeBroker, "", uncleanSetting, "true")) },
		"operator":        func(s *scenario) { s.refuse(uncleanElection, kerr.RequestTimedOut) },
	} {
		t.Log(name)
		s := stranded()
		allow(s)
		s.do(s.logEnd(2, 0, 5))
		s.do(s.logEnd(3, 0, 6))
		s.expect("leader=3 isr=3 elr=")
		s.refuse(uncleanElection, kerr.ElectionNotNeeded)
	}
	s := stranded()
	s.fence(2, 3)
	s.refuse(uncleanElection, kerr.EligibleLeadersNotAvailable)
}

func TestPreferredLeaderReturnsOnceInSync(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	elect := request{Elect: []protocol.TopicPartition{t0}}
	s.refuse(elect, kerr.ElectionNotNeeded)
	s.refuse(request{Elect: []protocol.TopicPartition{{Topic: "t", Index: 1}}}, kerr.UnknownTopicOrPartition)
	s.start(1)
	s.refuse(elect, kerr.PreferredLeaderNotAvailable)
	s.step((*machine).returnToPreferredLeaders)
	s.expect("leader=2")
	s.setISR(1, 2, 3)
	s.step((*machine).returnToPreferredLeaders)
	s.expect("leader=1 epoch=2 isr=1,2,3")
}

func TestControlledShutdownHandsOverWhatItCan(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2), "min.insync.replicas=1")
	s.do(request{ShutDown: new(s.member(1))})
	s.expect("leader=2 isr=2")
	s.do(request{ShutDown: new(s.member(2))})
	s.expect("leader=2 epoch=1 isr=2")
}

func TestHungDiskGivesUpLeadershipAndISRPlaces(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.do(request{Health: &health{Member: s.member(1), Stalled: true}})
	s.expect("leader=2 isr=2,3")
	s.refuse(s.proposal(1, 2, 3), kerr.IneligibleReplica)
	s.do(request{Health: &health{Member: s.member(1)}})
	s.setISR(1, 2, 3)
}

func TestFailedDirectoryTakesOnlyItsOwnReplicasOffline(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	s.do(create(s.spec("other", 3, 3)))
	s.do(request{Health: &health{Member: s.member(1), Offline: []protocol.PartitionID{s.partitionID()}}})
	s.expect("leader=2 isr=2,3 offline=1")
	s.refuse(s.proposal(1, 2, 3), kerr.IneligibleReplica)
	for _, p := range s.image.Topic("other").Partitions {
		if len(p.ISR) != 3 || p.PartitionEpoch != 0 {
			t.Fatalf("a partition on a good disk changed: %+v", p)
		}
	}
	s.start(1)
	s.expect("offline=")
}

func TestReplacedLogLosesItsEligibilityAndItsProgress(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2), "min.insync.replicas=2")
	s.do(request{Health: &health{Member: s.member(2), Offline: []protocol.PartitionID{s.partitionID()}}})
	s.expect("leader=1 epoch=0 isr=1 elr=2 offline=2")
	s.do(request{Health: &health{Member: s.member(2)}})
	s.expect("leader=1 epoch=1 isr=1 elr= offline=")
}

func TestReplicaOnAFailedDiskIsAwaitedRatherThanReplaced(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2), "min.insync.replicas=1")
	s.setISR(1)
	s.start(1, func(r *registration) {
		r.Missing, r.Offline = []protocol.PartitionID{s.partitionID()}, []protocol.PartitionID{s.partitionID()}
	})
	s.expect("leader=-1 elr=1 offline=1")
	s.start(1)
	s.expect("leader=1 isr=1 offline=")
}

func TestISRChangeNeedsCurrentEpochs(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	delayed := s.proposal(1, 2)
	s.setISR(1, 2, 3) // Unchanged, but it fences the delayed one.
	if rep, _ := s.try(delayed); rep.Errs[0].Code != kerr.InvalidUpdateVersion.Code || !rep.States[0].Equal(s.partition()) {
		t.Fatalf("got %v with state %+v", rep.Errs[0], rep.States[0])
	}
	s.refuse(s.proposal(2, 3), kerr.InvalidRequest)
	s.refuse(s.proposal(1, 2, 2), kerr.InvalidRequest)
	deposed := s.proposal(1)
	s.fence(1)
	s.refuse(deposed, kerr.FencedLeaderEpoch)
	s.start(1)
	s.refuse(deposed, kerr.StaleBrokerEpoch)
	s.expect("leader=2 isr=2,3")
}

func TestUnavailableOrRestartedFollowerCannotJoinTheISR(t *testing.T) {
	for name, meanwhile := range map[string]func(*scenario){
		"fenced":        func(s *scenario) { s.fence(3) },
		"shutting down": func(s *scenario) { s.do(request{ShutDown: new(s.member(3))}) },
		"wiped":         func(s *scenario) { s.fence(3); s.start(3, s.onNewDisk) },
	} {
		t.Run(name, func(t *testing.T) {
			s := threeBrokers(t).place(ids(1, 2, 3))
			s.setISR(1, 2)
			delayed := s.proposal(1, 2, 3)
			meanwhile(s)
			s.refuse(delayed, kerr.IneligibleReplica)
			s.expect("isr=1,2")
		})
	}
}

func TestRegistration(t *testing.T) {
	s := threeBrokers(t)
	s.refuse(s.registration(1, s.onNewDisk), kerr.DuplicateBrokerRegistration)
	s.refuse(s.registration(1, func(r *registration) { r.Broker = nil }), kerr.DuplicateBrokerRegistration)
	s.refuse(s.registration(4, func(r *registration) { r.ClusterID = "another" }), kerr.InconsistentClusterID)
	copiedDisk := s.registration(1, func(r *registration) { r.Broker.Endpoints[0].Host = "elsewhere" })
	copiedDisk.predecessorHeard = true
	s.refuse(copiedDisk, kerr.DuplicateBrokerRegistration)

	restart := s.registration(1)
	s.do(restart)
	first := s.member(1)
	s.do(restart)
	if s.member(1) != first {
		t.Fatal("a repeated request registered twice")
	}
	s.do(request{Unregister: new(int32(1))})
	s.refuse(request{Unregister: new(int32(1))}, kerr.BrokerIDNotRegistered)
	if s.start(1); s.member(1).BrokerEpoch <= first.BrokerEpoch {
		t.Fatal("a broker epoch was issued again")
	}
}

func TestFormatActivatesOnceEveryNodeHasIt(t *testing.T) {
	s := threeBrokers(t)
	upgraded := func(r *registration) { r.Node.Features = map[string]int16{"metadata": 2, "new": 1} }
	s.fence(3)
	s.start(1, upgraded)
	s.start(2, upgraded)
	if got := s.image.Features; got["metadata"] != 1 || got["new"] != 0 {
		t.Fatalf("active while node 3 is down and old: %v", got)
	}
	s.start(3, upgraded)
	if got := s.image.Features; got["metadata"] != 2 || got["new"] != 1 {
		t.Fatalf("not active: %v", got)
	}
	s.refuse(s.registration(3), kerr.UnsupportedVersion)
}

func TestControllerDyingMidRegistrationLeavesTheBrokerUnregistered(t *testing.T) {
	s := threeBrokers(t)
	var specs []topicSpec
	for range 300 {
		specs = append(specs, s.spec(s.id().String(), 1, 3))
	}
	s.do(create(specs...))
	s.machine.begin(s.image, s.now)
	s.machine.handle(new(s.registration(1)))
	next, _ := s.machine.finish()
	plan, old := next.Diff(s.image), s.member(1)
	s.commit(plan[:len(plan)-1])
	s.newController()
	if s.member(1) != old {
		t.Fatal("the registration did not come last")
	}
	for topic := range s.image.Topics() {
		if p := topic.Partitions[0]; p.Leader == 1 || len(p.ISR) != 2 {
			t.Fatalf("%+v", p)
		}
	}
}

func TestSafeToStop(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	if err := SafeToStop(s.image, 1); err != nil {
		t.Fatal(err)
	}
	s.fence(3)
	if SafeToStop(s.image, 1) == nil || SafeToStop(s.image, 3) != nil {
		t.Fatal("only the node outside the ISR may stop")
	}
}

func TestRestoreRaisesEpochsAndRebuildsISRsFromTheLogs(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2))
	backup := s.image
	s.start(1)
	s.start(2)
	issued := s.do(request{AllocateProducerIDs: true}).FirstProducerID + producerIDBlock
	for range 2 { // The second time, the same backup must clear what followed the first.
		s.now = s.now.Add(time.Hour)
		brokerEpoch, leaderEpoch := s.member(2).BrokerEpoch, s.partition().LeaderEpoch
		s.store, s.image = metadata.NewMemoryStore(), metadata.Empty()
		s.commit(Restore(backup, s.now).Diff(s.image))
		s.newController()
		s.start(1)
		s.start(2)
		s.now = s.now.Add(restoreQuiet)
		s.step((*machine).reviewRecoveries)
		s.expectAsked() // Broker 3 may have been given the partition since.
		s.start(3)
		s.now = s.now.Add(restoreQuiet)
		s.step((*machine).reviewRecoveries)
		s.expect("leader=-1 isr=")
		s.do(s.logEnd(1, 0, 9))
		s.do(s.logEnd(2, 1, 10))
		s.do(s.logEnd(3, leaderEpoch, 11))
		s.expect("leader=3 isr=3 replicas=1,2,3")
		first := s.do(request{AllocateProducerIDs: true}).FirstProducerID
		if p := s.partition(); p.Restored || p.LeaderEpoch <= leaderEpoch+1 || s.member(1).BrokerEpoch <= brokerEpoch || first < issued {
			t.Fatalf("partition %+v, broker %v, producer ID %d", p, s.member(1), first)
		}
		issued = first + producerIDBlock
	}
}

func TestLateHealthReportDoesNotUndoALaterOne(t *testing.T) {
	s := threeBrokers(t)
	stalled := request{Health: &health{Member: s.member(1), Number: 1, Stalled: true}}
	s.do(stalled)
	s.do(request{Health: &health{Member: s.member(1), Number: 2}})
	s.newController()
	s.do(stalled)
	if !s.image.Brokers[1].Active() {
		t.Fatal("the broker stays stalled, and will not report again")
	}
}
