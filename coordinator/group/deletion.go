package group

import (
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// DeleteGroups deletes empty groups with their offsets.
func (c *Coordinator) DeleteGroups(req *kmsg.DeleteGroupsRequest, done func(*kmsg.DeleteGroupsResponse)) {
	ids := distinct(req.Groups)
	resp := &kmsg.DeleteGroupsResponse{Version: req.Version, Groups: make([]kmsg.DeleteGroupsResponseGroup, len(ids))}
	gather(len(ids), func(i int, finished func()) {
		c.submit(ids[i], func(s *Shard) error {
			switch g := s.groups[ids[i]]; {
			case g == nil:
				return kerr.GroupIDNotFound
			case !g.isEmpty():
				return kerr.NonEmptyGroup
			default:
				return s.deleteGroup(g)
			}
		}, func(err error) {
			resp.Groups[i] = kmsg.DeleteGroupsResponseGroup{Group: ids[i], ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
			finished()
		})
	}, func() { done(resp) })
}

// DeleteOffsets deletes offsets of topics that the group's members do not subscribe to.
func (c *Coordinator) DeleteOffsets(req *kmsg.OffsetDeleteRequest, done func(*kmsg.OffsetDeleteResponse)) {
	resp := &kmsg.OffsetDeleteResponse{Version: req.Version}
	c.submitNamed(req.Group, func(s *Shard) error { return s.deleteOffsets(req, resp) }, func(err error) {
		if err != nil {
			resp.Topics, resp.ErrorCode = nil, protocol.CodeOf(err)
		}
		done(resp)
	})
}

func (s *Shard) deleteOffsets(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) error {
	g := s.groups[req.Group]
	if g == nil || g.isShare() {
		return kerr.GroupIDNotFound
	}
	if !g.isEmpty() && g.classic != nil && g.classic.protocolType != consumerProtocolType {
		return kerr.NonEmptyGroup
	}
	subscribed := g.subscriptions()
	var doomed []protocol.TopicPartition
	for _, topic := range req.Topics {
		result := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		current := s.catalog().Topic(topic.Topic)
		for _, p := range topic.Partitions {
			var code int16
			switch {
			case current == nil || uint(p.Partition) >= uint(len(current.Partitions)):
				code = kerr.UnknownTopicOrPartition.Code
			case subscribed(topic.Topic):
				code = kerr.GroupSubscribedToTopic.Code
			default:
				doomed = append(doomed, protocol.TopicPartition{Topic: topic.Topic, Index: p.Partition})
			}
			result.Partitions = append(result.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		resp.Topics = append(resp.Topics, result)
	}
	return s.eraseOffsets(g, slices.DeleteFunc(doomed, func(p protocol.TopicPartition) bool {
		return g.offsets.get(p.Topic, p.Index) == nil && !g.hasPending(p.Topic, p.Index)
	}))
}

// subscriptions returns a test of whether the members may be reading a topic.
func (g *group) subscriptions() func(topic string) bool {
	switch {
	case g.isEmpty():
		return func(string) bool { return false }
	case g.consumer != nil:
		topics := g.consumer.subscribedTopics()
		return func(topic string) bool { return topics[topic] }
	}
	topics, known := g.classic.subscribedTopics()
	return func(topic string) bool { return !known || topics[topic] }
}

func (s *Shard) deleteGroup(g *group) error {
	if err := s.eraseOffsets(g, g.selectOffsets(func(string, *storedOffset) bool { return true })); err != nil {
		return err
	}
	if err := s.eraseProgress(g, func(protocol.TopicID) bool { return true }); err != nil {
		return err
	}
	batch := s.host.Begin()
	g.addTombstones(batch)
	if err := batch.Append(); err != nil {
		return err
	}
	s.forget(g)
	return nil
}

// addTombstones erases all that the log holds of a group, but for its offsets.
func (g *group) addTombstones(batch *coordinator.Batch) {
	if g.stored != nil {
		batch.Add(groupKey(classicGroupRecord, g.id), nil)
	}
	if g.consumer != nil {
		for _, memberID := range sortedKeys(g.consumer.members) {
			g.consumer.addMemberTombstones(batch, memberID)
		}
		batch.Add(g.consumer.groupKey(targetEpochRecord), nil)
		batch.Add(g.consumer.groupKey(groupEpochRecord), nil)
	}
}

// selectOffsets lists the partitions with a committed or pending offset that matches.
func (g *group) selectOffsets(matches func(topic string, offset *storedOffset) bool) []protocol.TopicPartition {
	var selected []protocol.TopicPartition
	for table := range g.tables() {
		for _, t := range table {
			for i := range t.partitions {
				if matches(t.name, &t.partitions[i]) {
					selected = append(selected, protocol.TopicPartition{Topic: t.name, Index: t.partitions[i].partition})
				}
			}
		}
	}
	return selected
}

// tables yields the committed offsets, then each transaction's.
func (g *group) tables() iter.Seq[offsetTable] {
	return func(yield func(offsetTable) bool) {
		if yield(g.offsets) {
			maps.Values(g.pending)(yield)
		}
	}
}

// eraseOffsets writes tombstones, in as many batches as it takes.
func (s *Shard) eraseOffsets(g *group, partitions []protocol.TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	slices.SortFunc(partitions, protocol.TopicPartition.Compare)
	batch := s.host.Begin()
	for _, p := range slices.Backward(slices.Compact(partitions)) { // a table sheds its last entry cheapest
		if batch.Add(s.offsetKey(g.id, p.Topic, p.Index), nil); batch.HalfFull() {
			if err := batch.Append(); err != nil {
				return err
			}
			batch = s.host.Begin()
		}
	}
	return batch.Append()
}
