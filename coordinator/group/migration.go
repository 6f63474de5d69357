package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// mayMigrate takes "upgrade" or "downgrade". An empty group changes kind whatever the policy.
func (s *Shard) mayMigrate(direction string) bool {
	policy := s.config().GroupConsumerMigrationPolicy
	return policy == direction || policy == "bidirectional"
}

// becomeClassic readies an empty group for a classic member. That member may never complete its join, and
// offsets count their retention from the group's record, so one kind of record replaces the other at once.
func (s *Shard) becomeClassic(g *group) error {
	c := s.newClassic(g.id)
	if g.consumer != nil {
		batch := s.host.Begin()
		g.addTombstones(batch)
		batch.Add(groupKey(classicGroupRecord, g.id), c.record().AppendTo(nil))
		if err := batch.Append(); err != nil {
			return err
		}
	}
	g.classic = c
	return nil
}

// becomeConsumer is the reverse of becomeClassic.
func (s *Shard) becomeConsumer(g *group) error {
	batch := s.host.Begin()
	g.addTombstones(batch)
	s.newConsumer(g.id).addEpoch(batch, 1, 0)
	if err := batch.Append(); err != nil {
		return err
	}
	g.discardClassic() // in case it was never stored
	return nil
}

// groupToJoin returns the consumer group that a new member enters, converting a classic one. If there is
// none yet, it returns a blank one, good only for writing the records that create it.
func (s *Shard) groupToJoin(id string) (*consumerGroup, error) {
	g := s.groups[id]
	switch {
	case g == nil:
		return s.newConsumer(id), nil
	case g.isShare():
		return nil, g.errIsShare()
	case g.consumer != nil:
		return g.consumer, nil
	}
	convert := s.upgrade
	if g.isEmpty() {
		convert = s.becomeConsumer
	}
	err := convert(g)
	return g.consumer, err
}

// upgrade turns a classic group with members into a consumer group in which each keeps what it has.
func (s *Shard) upgrade(g *group) error {
	classic := g.classic
	refuse := func(reason string) error {
		return protocol.Errorf(kerr.GroupIDNotFound, "the classic group %s cannot become a consumer group: %s", g.id, reason)
	}
	switch {
	case !s.mayMigrate("upgrade"):
		return refuse("group.consumer.migration.policy forbids it")
	case classic.protocolType != consumerProtocolType:
		return refuse("its members are not consumers")
	case len(classic.members) >= s.config().GroupConsumerMaxSize:
		return protocol.Errorf(kerr.GroupMaxSizeReached, "the group has reached group.consumer.max.size")
	}
	c, batch := s.newConsumer(g.id), s.host.Begin()
	g.addTombstones(batch)
	epoch := max(classic.generation, 1)
	c.addEpoch(batch, epoch, 0)
	c.addTargetEpoch(batch, epoch)
	for _, m := range sortedValues(classic.members) {
		p, _, err := m.consumerProfile(m.instanceID, s.catalog())
		if err != nil {
			return refuse(err.Error())
		}
		assigned, ok := m.assignedPartitions(s.catalog(), classic.generation)
		if !ok {
			return refuse("its assignor puts its own data in assignments")
		}
		c.addProfile(batch, m.id, p)
		c.addTarget(batch, m.id, assigned)
		c.addHolding(batch, m.id, &holding{epoch: classic.generation, previousEpoch: classic.generation, assigned: assigned})
	}
	if err := batch.Append(); err != nil {
		return err
	}
	g.discardClassic()
	g.consumer.startTimers()
	return nil
}

func (m *classicMember) assignedPartitions(catalog *view, epoch int32) (set partitionSet, ok bool) {
	if len(m.assignment) == 0 {
		return nil, true
	}
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(m.assignment) != nil || len(assignment.UserData) > 0 {
		return nil, false
	}
	var slots []slot
	for _, topic := range assignment.Topics {
		slots = catalog.appendNamed(slots, topic.Topic, topic.Partitions, epoch)
	}
	return newPartitionSet(slots), true
}

// shouldDowngrade reports whether only classic members remain once leavers are gone.
func (c *consumerGroup) shouldDowngrade(leavers []*consumerMember) bool {
	remaining, classic := len(c.members)-len(leavers), c.classicMembers
	for _, m := range leavers {
		if m.classic != nil {
			classic--
		}
	}
	return remaining > 0 && classic == remaining && remaining <= c.shard.config().GroupMaxSize && c.shard.mayMigrate("downgrade")
}

// downgrade replaces the group by a classic one without leavers, and has its members elect a leader.
func (c *consumerGroup) downgrade(leavers []*consumerMember) error {
	s, g := c.shard, c.shard.groups[c.id]
	members := slices.DeleteFunc(sortedValues(c.members), func(m *consumerMember) bool { return slices.Contains(leavers, m) })
	support := map[string]int{}
	for _, m := range members {
		m.classic.protocols.count(support, 1)
	}
	name, _ := members[0].classic.protocols.firstShared(support, len(members))
	record := kmsg.GroupMetadataValue{
		Version: classicValueVersion, ProtocolType: consumerProtocolType, Generation: c.epoch,
		Protocol: &name, Leader: &members[0].id, CurrentStateTimestamp: s.host.Now().UnixMilli(),
	}
	for _, m := range members {
		record.Members = append(record.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: nullIfEmpty(m.instanceID), ClientID: m.client.ID, ClientHost: m.client.Host,
			RebalanceTimeoutMillis: m.rebalanceTimeoutMs, SessionTimeoutMillis: m.classic.sessionTimeoutMs,
			Subscription: m.classic.protocols.metadata(name), Assignment: m.classicAssignment(s.catalog()),
		})
	}
	batch := s.host.Begin()
	g.addTombstones(batch)
	batch.Add(groupKey(classicGroupRecord, c.id), record.AppendTo(nil))
	if err := batch.Append(); err != nil {
		return err
	}
	s.restoreClassic(g)
	g.classic.rebalance("its last member on the consumer protocol left")
	return nil
}
