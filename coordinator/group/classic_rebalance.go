package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
)

// retryDelay separates a timer's attempts to append.
const retryDelay = time.Second

// rebalance starts the join phase unless it is under way, and ends it if nobody is missing.
func (c *classicGroup) rebalance(reason string) {
	if c.state != preparingRebalance {
		c.shard.logRebalance(c.id, c.generation, reason)
		c.dropProposal()
		for _, m := range sortedValues(c.members) {
			m.answerSync(nil, kerr.RebalanceInProgress)
			c.setOwesSync(m, false)
		}
		wait, delay := c.rebalanceTimeout(), c.shard.config().GroupInitialRebalanceDelay
		c.delaying, c.newcomers = c.state == empty && delay > 0, false
		c.enter(preparingRebalance)
		if c.delaying {
			c.delayEndMs, wait = c.stateSinceMs+wait.Milliseconds(), delay
		}
		c.deadline.Reset(wait)
	}
	c.completeJoinIfReady()
}

func (c *classicGroup) rebalanceTimeout() time.Duration {
	var longest int32
	for _, m := range c.members {
		longest = max(longest, m.rebalanceTimeoutMs)
	}
	return millis(longest)
}

func (c *classicGroup) completeJoinIfReady() {
	if c.state == preparingRebalance && !c.delaying && c.joining == len(c.members) && len(c.issued) == 0 {
		c.completeJoin()
	}
}

func (c *classicGroup) deadlinePassed() {
	switch c.state {
	case empty:
		c.storeEmpty()
	case preparingRebalance:
		left := time.Duration(c.delayEndMs-c.shard.host.Now().UnixMilli()) * time.Millisecond
		if c.delaying && c.newcomers && left > 0 {
			c.newcomers = false
			c.deadline.Reset(min(left, c.shard.config().GroupInitialRebalanceDelay))
			return
		}
		c.delaying = false
		c.completeJoin()
	default:
		for _, m := range sortedValues(c.members) {
			if m.owesSync {
				c.dismiss(m, "it did not sync within the rebalance timeout")
			}
		}
		c.rebalance("members did not sync")
	}
}

// completeJoin starts the next generation. Static members keep their place without rejoining.
func (c *classicGroup) completeJoin() {
	members := sortedValues(c.members)
	for _, m := range members {
		if m.join == nil && m.instanceID == nil {
			c.dismiss(m, "it did not rejoin within the rebalance timeout")
		}
	}
	if len(c.members) == 0 {
		c.generation++
		c.protocol = ""
		c.enter(empty)
		c.storeEmpty()
		return
	}
	if c.joining == 0 { // nobody could lead: wait for a static member to return or expire
		c.deadline.Reset(max(c.rebalanceTimeout(), retryDelay))
		return
	}
	for _, m := range members {
		if leader := c.members[c.leader]; m.join != nil && (leader == nil || leader.join == nil) {
			c.leader = m.id
		}
	}
	c.generation++
	c.protocol = c.electProtocol()
	c.enter(completingRebalance)
	c.deadline.Reset(c.rebalanceTimeout())
	for _, m := range members {
		if m.join != nil {
			c.answerJoin(m, c.joinResponse(m), nil)
			c.setOwesSync(m, true)
			m.isNew = false
			m.keepAlive()
		}
	}
}

func (c *classicGroup) storeEmpty() {
	c.deadline.Stop()
	if c.store(c.record()) != nil {
		c.deadline.Reset(c.shard.config().OffsetsRetentionCheckInterval)
	}
}

// electProtocol gives each member one vote, for its favourite among the protocols that all support.
func (c *classicGroup) electProtocol() string {
	votes := map[string]int{}
	for _, m := range c.members {
		if name, ok := m.protocols.firstShared(c.support, len(c.members)); ok {
			votes[name]++
		}
	}
	return mostVoted(votes)
}

// sessionEnded spares a member that is waiting for us, since it cannot send heartbeats meanwhile.
func (c *classicGroup) sessionEnded(m *classicMember) {
	if !m.isNew && (m.join != nil || m.sync != nil) {
		m.keepAlive()
		return
	}
	c.evict(m, "its session timed out")
}

func (c *classicGroup) evict(m *classicMember, reason string) {
	c.dismiss(m, reason)
	c.rebalance("a member was removed: " + reason)
}

func (c *classicGroup) dismiss(m *classicMember, reason string) {
	c.shard.logRemoval(c.id, m.id, reason)
	c.remove(m, kerr.UnknownMemberID)
}

func (s *Shard) logRemoval(groupID, memberID, reason string) {
	s.host.Logger().Info("removed a group member", zap.String("group", groupID), zap.String("member", memberID), zap.String("reason", reason))
}
