package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator"
)

// A member that has its partitions learns only at its next heartbeat that it must share them. So while
// newcomers keep arriving, as an application's threads do, none is given any: that waits for a lull,
// which is longer for each newcomer.
const (
	lullPerNewcomer = time.Millisecond
	longestLull     = 4 * time.Millisecond
	// longestGathering bounds the wait, however many keep coming.
	longestGathering = 50 * time.Millisecond
)

// crowd is a group's latest run of newcomers.
type crowd struct {
	first, last time.Time
	lull        time.Duration
}

func (c *crowd) arrive(now time.Time) {
	if now.Sub(c.last) > longestGathering {
		*c = crowd{first: now}
	}
	c.last, c.lull = now, min(c.lull+lullPerNewcomer, longestLull)
}

// wait returns how much longer more may come, or 0.
func (c *crowd) wait(now time.Time) time.Duration {
	if c.lull == 0 {
		return 0
	}
	return max(min(c.lull-now.Sub(c.last), longestGathering-now.Sub(c.first)), 0)
}

// proposeAssignment completes the rebalance once newcomers have stopped arriving. If one joins first, the
// members that wait for SyncGroup are told to join again, as they are while Kafka stores an assignment.
func (c *classicGroup) proposeAssignment(assignments map[string][]byte) {
	c.dropProposal()
	wait := c.crowd.wait(c.shard.host.Now())
	if wait == 0 {
		c.completeRebalance(assignments)
		return
	}
	c.gathering = c.shard.host.NewTimer(func() { c.proposeAssignment(assignments) })
	c.gathering.Reset(wait)
}

// dropProposal forgets an assignment that waits for a lull.
func (c *classicGroup) dropProposal() {
	c.gathering.Stop()
	c.gathering = nil
}

// entrance holds the heartbeats by which members join a consumer group. They have had no effect yet, as if
// they were still in the network.
type entrance struct {
	crowd
	timer   *coordinator.Timer
	waiting []waitingJoin
}

type waitingJoin struct {
	*heartbeat
	reply heartbeatReply
}

func (s *Shard) holdJoin(beat *heartbeat, reply heartbeatReply) {
	id := beat.req.Group
	e := s.entrances[id]
	if e == nil {
		e = &entrance{}
		e.timer = s.host.NewTimer(func() {
			delete(s.entrances, id)
			s.admitTogether(e.waiting)
		})
		s.entrances[id] = e
	}
	e.waiting = append(e.waiting, waitingJoin{beat, reply})
	e.arrive(s.host.Now())
	e.timer.Reset(e.wait(s.host.Now()))
}

// admitTogether enrolls all before it answers any, so that they share one target.
func (s *Shard) admitTogether(joins []waitingJoin) {
	errs := make([]error, len(joins))
	for i, join := range joins {
		errs[i] = s.enrollSender(join.heartbeat)
	}
	for i, join := range joins {
		if errs[i] == nil {
			errs[i] = join.answer()
		}
		join.reply(join.resp, errs[i])
	}
}

func (s *Shard) refuseHeldJoins() {
	for _, e := range sortedValues(s.entrances) {
		for _, join := range e.waiting {
			join.reply(nil, kerr.NotCoordinator)
		}
	}
	clear(s.entrances)
}
