package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// DescribeShareOffsets gives each partition's start offset. Only a partition's leader knows its end, so Lag holds
// the offset to subtract from that end, or -1.
func (c *Coordinator) DescribeShareOffsets(req *kmsg.DescribeShareGroupOffsetsRequest, done func(*kmsg.DescribeShareGroupOffsetsResponse)) {
	resp := &kmsg.DescribeShareGroupOffsetsResponse{Version: req.Version, Groups: make([]kmsg.DescribeShareGroupOffsetsResponseGroup, len(req.Groups))}
	budget := new(offsetFetch)
	gather(len(req.Groups), func(i int, finished func()) {
		asked, out := &req.Groups[i], &resp.Groups[i]
		c.submit(asked.GroupID, func(s *Shard) error { return s.describeShareOffsets(asked, out, budget) }, func(err error) {
			if err != nil {
				out.Topics, out.ErrorCode, out.ErrorMessage = nil, protocol.CodeOf(err), protocol.MessageOf(err)
			}
			out.GroupID = asked.GroupID
			finished()
		})
	}, func() { done(resp) })
}

func (s *Shard) describeShareOffsets(asked *kmsg.DescribeShareGroupOffsetsRequestGroup, out *kmsg.DescribeShareGroupOffsetsResponseGroup, budget *offsetFetch) error {
	g, catalog, topics := s.groups[asked.GroupID], s.catalog(), asked.Topics
	if topics == nil && g != nil {
		for _, id := range g.progressIDs() {
			topic := catalog.TopicByID(id.Topic)
			if topic == nil {
				continue
			}
			if len(topics) == 0 || topics[len(topics)-1].Topic != topic.Name {
				topics = append(topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic.Name})
			}
			topics[len(topics)-1].Partitions = append(topics[len(topics)-1].Partitions, id.Index)
		}
	}
	for _, topic := range topics {
		result, size := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: topic.Topic}, topicBytes
		if current := catalog.Topic(topic.Topic); current != nil {
			result.TopicID = current.ID
		}
		for _, index := range topic.Partitions {
			entry := kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: index, StartOffset: -1, Lag: -1}
			if p := g.progressOf(protocol.PartitionID{Topic: result.TopicID, Index: index}); p != nil {
				entry.StartOffset, entry.LeaderEpoch, entry.Lag = p.start, p.leaderEpoch, p.done()
				size += len(p.runs)
			}
			result.Partitions = append(result.Partitions, entry)
			if size += offsetBytes; budget.bytes.Add(int64(size)) > maxFetchBytes {
				return protocol.Errorf(kerr.InvalidRequest, "the request asks for too many offsets")
			}
			size = 0
		}
		out.Topics = append(out.Topics, result)
	}
	return nil
}

// done returns the start offset plus the number of settled offsets after it.
func (p *progress) done() int64 {
	done := p.start
	_ = p.eachRun(func(r storedRun) { // Apply has checked them.
		if r.DeliveryState == Settled {
			done += r.LastOffset + 1 - r.FirstOffset
		}
	})
	return done
}

// AlterShareOffsets makes an empty share group, which it creates if need be, start afresh at the given offsets.
func (c *Coordinator) AlterShareOffsets(req *kmsg.AlterShareGroupOffsetsRequest, done func(*kmsg.AlterShareGroupOffsetsResponse)) {
	resp := &kmsg.AlterShareGroupOffsetsResponse{Version: req.Version}
	c.submitNamed(req.GroupID, func(s *Shard) error { return s.alterShareOffsets(req, resp) }, func(err error) {
		if err != nil {
			resp.Topics, resp.ErrorCode, resp.ErrorMessage = nil, protocol.CodeOf(err), protocol.MessageOf(err)
		}
		done(resp)
	})
}

func (s *Shard) alterShareOffsets(req *kmsg.AlterShareGroupOffsetsRequest, resp *kmsg.AlterShareGroupOffsetsResponse) error {
	c, err := s.shareGroupOrBlank(req.GroupID)
	if err != nil {
		return err
	}
	if len(c.members) > 0 {
		return kerr.NonEmptyGroup
	}
	g, growth := s.groups[req.GroupID], 0
	var ids []protocol.PartitionID
	var starts []int64
	for _, topic := range req.Topics {
		result, current := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: topic.Topic}, s.catalog().Topic(topic.Topic)
		if current != nil {
			result.TopicID = current.ID
		}
		for _, p := range topic.Partitions {
			var err error
			switch id := (protocol.PartitionID{Topic: result.TopicID, Index: p.Partition}); {
			case current.Partition(p.Partition) == nil:
				err = kerr.UnknownTopicOrPartition
			case p.StartOffset < -1:
				err = protocol.Errorf(kerr.InvalidRequest, "the start offset %d is below -1", p.StartOffset)
			default:
				if ids, starts = append(ids, id), append(starts, p.StartOffset); g.progressOf(id) == nil {
					growth += progressBytes
				}
			}
			result.Partitions = append(result.Partitions,
				kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)})
		}
		resp.Topics = append(resp.Topics, result)
	}
	if g == nil {
		growth += groupBytes + len(req.GroupID)
	}
	if err := s.admit(growth, kerr.GroupMaxSizeReached); err != nil {
		return err
	}
	w := s.writeProgress(req.GroupID)
	if g == nil {
		c.addEpoch(w.batch, 1, 0)
		c.addTargetEpoch(w.batch, 1)
	}
	for i, id := range ids {
		w.restart(id, g.progressOf(id), starts[i])
	}
	return w.finish()
}

// DeleteShareOffsets makes an empty share group forget topics.
func (c *Coordinator) DeleteShareOffsets(req *kmsg.DeleteShareGroupOffsetsRequest, done func(*kmsg.DeleteShareGroupOffsetsResponse)) {
	resp := &kmsg.DeleteShareGroupOffsetsResponse{Version: req.Version}
	c.submitNamed(req.GroupID, func(s *Shard) error { return s.deleteShareOffsets(req, resp) }, func(err error) {
		if err != nil {
			resp.Topics, resp.ErrorCode, resp.ErrorMessage = nil, protocol.CodeOf(err), protocol.MessageOf(err)
		}
		done(resp)
	})
}

func (s *Shard) deleteShareOffsets(req *kmsg.DeleteShareGroupOffsetsRequest, resp *kmsg.DeleteShareGroupOffsetsResponse) error {
	c, err := s.shareGroup(req.GroupID)
	if err != nil {
		return err
	}
	if len(c.members) > 0 {
		return kerr.NonEmptyGroup
	}
	g, doomed := s.groups[req.GroupID], map[protocol.TopicID]bool{}
	known := map[protocol.TopicID]bool{}
	for id := range g.progress {
		known[id.Topic] = true
	}
	for _, topic := range req.Topics {
		result := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: topic.Topic}
		if current := s.catalog().Topic(topic.Topic); current != nil && known[current.ID] {
			result.TopicID, doomed[current.ID] = current.ID, true
		} else {
			result.ErrorCode, result.ErrorMessage = kerr.UnknownTopicOrPartition.Code, new("There is no offset information to delete.")
		}
		resp.Topics = append(resp.Topics, result)
	}
	return s.eraseProgress(g, func(topic protocol.TopicID) bool { return doomed[topic] })
}
