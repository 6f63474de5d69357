package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

var uncleanElection = request{Elect: []protocol.TopicPartition{t0}, Unclean: true}

func (s *scenario) withoutLog(r *registration) { r.Missing = []protocol.PartitionID{s.partitionID()} }

func onDirs(names string) func(*registration) {
	return func(r *registration) {
		r.Broker.DirIDs = nil
		for _, name := range []byte(names) {
			r.Broker.DirIDs = append(r.Broker.DirIDs, protocol.UUID{name})
		}
	}
}

func dirFailed(r *registration) { r.DirFailed, r.Offline = true, r.Missing }

// onTwoDirs returns three brokers that each have the directories a and b.
func onTwoDirs(t *testing.T) *scenario {
	s := newScenario(t)
	for id := range int32(3) {
		s.start(id+1, onDirs("ab"))
	}
	return s
}

// lastEligible leaves broker 1 down, with the only log that is known to be complete.
func lastEligible(t *testing.T) *scenario {
	s := onTwoDirs(t).place(ids(1, 2, 3), "min.insync.replicas=1")
	s.setISR(1)
	s.fence(1)
	return s
}

func TestPartitionWaitsForAnOperatorOnceItsLastCompleteLogIsLost(t *testing.T) {
	for name, lose := range map[string]func(*scenario){
		"disk replaced":     func(s *scenario) { s.start(1, onDirs("cd"), s.withoutLog) },
		"directory dropped": func(s *scenario) { s.start(1, onDirs("a"), s.withoutLog) },
		"directory failed, and then replaced": func(s *scenario) {
			s.start(1, onDirs("a"), s.withoutLog, dirFailed)
			s.start(1, onDirs("ac"), s.withoutLog)
		},
		"an old directory is back while another has failed": func(s *scenario) {
			s.start(1, onDirs("abc"), dirFailed)
		},
		"unsynced writes, and then the disk": func(s *scenario) {
			s.start(1, lostUnsynced)
			s.fence(1)
			s.start(1, onDirs("cd"), s.withoutLog)
		},
		"unregistered, and back without it": func(s *scenario) {
			s.do(request{Unregister: new(int32(1))})
			s.start(1, s.withoutLog)
		},
		"log replaced": func(s *scenario) {
			s.do(request{Health: &health{Member: s.member(1), Offline: []protocol.PartitionID{s.partitionID()}}})
			s.do(request{Health: &health{Member: s.member(1)}})
			s.unfence(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := lastEligible(t)
			lose(s)
			s.start(2, lostUnsynced)
			s.newController()
			s.expectAsked()
			s.expect("leader=-1 isr= elr=")

			s.refuse(uncleanElection, kerr.RequestTimedOut)
			for broker, end := range []int64{0, 7, 5} {
				s.do(s.logEnd(int32(broker+1), 0, end))
			}
			s.expect("leader=2 isr=2")
			if s.partition().Lost {
				t.Error("the loss outlasts the election")
			}
		})
	}
}

func TestElectionNeedsNoOperatorWhenNothingSyncedIsLost(t *testing.T) {
	for name, restart := range map[string]func(*scenario){
		"unsynced writes":   func(s *scenario) { s.start(1, lostUnsynced) },
		"log never created": func(s *scenario) { s.start(1, s.withoutLog) },
	} {
		t.Run(name, func(t *testing.T) {
			s := lastEligible(t)
			restart(s)
			s.expectAsked(1, 2, 3)
		})
	}
}

func TestDirectoriesThatFailInTurnAreNotTakenForNewOnes(t *testing.T) {
	s := lastEligible(t)
	s.start(1, onDirs("a"), s.withoutLog, dirFailed)
	s.fence(1)
	s.start(1, onDirs("b"), dirFailed)
	s.expect("leader=1 isr=1")
}

func TestOnlyReplicaLeadsAgainUnlessItsLogIsLost(t *testing.T) {
	s := onTwoDirs(t).place(ids(1))
	s.start(1, lostUnsynced)
	s.expect("leader=1")
	s.start(1, onDirs("ac"))
	s.expect("leader=1")
	s.start(1, onDirs("cd"), s.withoutLog)
	s.expect("leader=-1")
	s.do(setConfig(config.ScopeTopic, "t", uncleanSetting, "true"))
	s.expect("leader=1")
}
