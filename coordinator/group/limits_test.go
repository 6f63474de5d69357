package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

const smallLimit = "group.coordinator.max.bytes=20000"

func (s *scenario) wantMemoryBelow(limit int64) {
	s.t.Helper()
	if used := s.c.memory.Load(); used > limit {
		s.t.Fatalf("groups hold %d bytes, more than %d", used, limit)
	}
}

func TestShrinkingOneOffsetManyTimesBuysNoRoomForOthers(t *testing.T) {
	s := newScenario(t, smallLimit)
	s.setTopic("t", 100)
	for partition := int32(1); partition < 100; partition++ {
		req := s.commitRequest("", -1, "t", 0, 1)
		req.Commits[0].Metadata = strings.Repeat("m", 4000)
		s.send(req)
		grow, shrink := req.Commits[0], req.Commits[0]
		grow.Partition, grow.Err, shrink.Metadata, shrink.Err = partition, nil, "", nil
		req.Commits = []Commit{shrink, shrink, grow}
		shrink.Metadata = grow.Metadata
		req.Commits = append(req.Commits, shrink)
		s.send(req)
	}
	s.wantMemoryBelow(30_000)
}

func TestOffsetsPendingInManyTransactionsAreBounded(t *testing.T) {
	s := newScenario(t, smallLimit)
	s.wantCode(s.commit("", -1, 1), nil)
	for producerID := range int64(1000) {
		req := s.commitRequest("", -1, "t", 0, 2)
		req.Transaction = &Transaction{ProducerID: producerID}
		s.send(req)
	}
	s.wantMemoryBelow(30_000)
}

func TestAnAssignmentPastTheMemoryLimitIsRefused(t *testing.T) {
	s := newScenario(t, smallLimit)
	a := s.classic("").join()
	a.joined(nil)
	s.wantCode(a.sync(map[*classicClient][]byte{a: make([]byte, 100_000)}).get(s).ErrorCode, kerr.GroupMaxSizeReached)
	a.join().joined(nil)
	s.wantCode(a.sync(map[*classicClient][]byte{a: assignment(0)}).get(s).ErrorCode, nil)
}

func TestAStoredGenerationCountsUntilItIsReplaced(t *testing.T) {
	s := newScenario(t)
	a := s.classic("")
	a.req.Protocols[0].Metadata = make([]byte, 100_000)
	a.join().joined(nil)
	a.sync(nil)
	a.req.Protocols[0].Metadata = nil
	a.join().joined(nil)
	s.want(s.c.memory.Load() > 100_000, true)
	a.sync(nil)
	s.wantMemoryBelow(5000)
}

func TestChangesOfSubscriptionCannotOutgrowTheMemoryLimit(t *testing.T) {
	s := newScenario(t, smallLimit)
	s.setTopic("t", 100)
	var clients []*consumerClient
	for i := range 10 {
		c := s.consumer("a")
		c.req.Group, c.req.SubscribedTopicNames = fmt.Sprint("g", i), []string{"x"}
		clients = append(clients, c.beat(nil))
	}
	for _, c := range clients {
		c.req.SubscribedTopicNames = []string{"t"}
		c.send()
	}
	s.wantMemoryBelow(40_000)
}

func TestAPatternThatExpandsHugelyIsRefused(t *testing.T) {
	s := newScenario(t)
	c := s.consumer("a")
	c.req.SubscribedTopicRegex = new(strings.Repeat("(.?){1000}", 20))
	c.beat(kerr.InvalidRegularExpression)
	c.req.SubscribedTopicNames, c.req.SubscribedTopicRegex = nil, new("[a-t]{1,249}")
	c.wantOwns(0, 1, 2, 3)
}

func TestATargetLargerThanOneBatchIsStillHandedOut(t *testing.T) {
	s := newScenario(t)
	s.Log.MaxBytes = 2000
	s.setTopic("t", 20)
	var clients []*consumerClient
	for i := range 20 {
		clients = append(clients, s.consumer(fmt.Sprint("m", i)).beat(nil))
	}
	s.setTopic("t", 800)
	for range 3 {
		for _, c := range clients {
			c.beat(nil)
		}
	}
	s.failOver()
	s.want(ownedPartitions(s, clients), 800)
}

func TestTheLastModernMemberExpiresFromAGroupTooLargeToDowngrade(t *testing.T) {
	s := newScenario(t)
	s.Log.MaxBytes = 2000
	s.consumer("modern").beat(nil)
	var old []*classicClient
	for range 3 {
		c := s.classic("")
		c.req.SessionTimeoutMillis = int32(2 * consumerSession.Milliseconds())
		c.req.Protocols[0].Metadata = append(subscription(), make([]byte, 800)...)
		c.join().joined(nil)
		old = append(old, c)
	}
	s.Advance(consumerSession)
	assigned := 0
	for _, c := range old {
		c.join().joined(nil)
	}
	s.want(s.Do(func(shard *Shard) error {
		for _, m := range shard.groups[testGroup].consumer.members {
			if m.classic != nil {
				assigned += len(m.assigned)
			}
		}
		return nil
	}), nil)
	s.want(assigned, 4)
}

func TestPurgingADeletedTopicSparesItsSuccessorsOffsets(t *testing.T) {
	for name, oldIsPending := range map[string]bool{"old offset committed": false, "old offset pending": true} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			commit := func(pending bool, offset int64) {
				if pending {
					s.commitInTransaction(7, offset)
				} else {
					s.wantCode(s.commit("", -1, offset), nil)
				}
			}
			commit(oldIsPending, 1)
			s.Log.AppendErr = kerr.NotEnoughReplicas
			s.deleteTopic("t")
			s.setTopic("t", 4)
			s.Log.AppendErr = nil
			commit(!oldIsPending, 2)
			s.Reload()
			s.endTransaction(7, true)
			s.want(s.offsets(), "t-0=2")
		})
	}
}
