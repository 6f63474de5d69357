package group

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// ClaimProgress gives partitions' leaders their stored state, and fences whoever had it before.
func (c *Coordinator) ClaimProgress(req *kmsg.ReadShareGroupStateRequest, done func(*kmsg.ReadShareGroupStateResponse)) {
	resp := &kmsg.ReadShareGroupStateResponse{Version: req.Version, Topics: make([]kmsg.ReadShareGroupStateResponseTopic, len(req.Topics))}
	each := func(visit func(protocol.PartitionID, int32, *kmsg.ReadShareGroupStateResponseTopicPartition)) {
		for i, topic := range req.Topics {
			results := make([]kmsg.ReadShareGroupStateResponseTopicPartition, len(topic.Partitions))
			resp.Topics[i] = kmsg.ReadShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: results}
			for j, asked := range topic.Partitions {
				results[j].Partition = asked.Partition
				visit(protocol.PartitionID{Topic: topic.TopicID, Index: asked.Partition}, asked.LeaderEpoch, &results[j])
			}
		}
	}
	c.submit(req.GroupID, func(s *Shard) error {
		w, runs := s.writeProgress(req.GroupID), 0
		each(func(id protocol.PartitionID, leaderEpoch int32, out *kmsg.ReadShareGroupStateResponseTopicPartition) {
			switch p, current := s.groups[req.GroupID].progressOf(id), s.catalog().Partition(id); {
			case p == nil:
				out.ErrorCode = kerr.InvalidRequest.Code
			case current != nil && leaderEpoch < current.LeaderEpoch:
				out.ErrorCode = kerr.FencedLeaderEpoch.Code
			case runs > maxClaimedRuns:
				out.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			default:
				out.StateEpoch, out.StartOffset = p.stateEpoch+1, p.start
				_ = p.eachRun(func(r storedRun) { out.StateBatches = append(out.StateBatches, r) }) // Apply has checked them.
				runs += len(out.StateBatches)
				w.put(id, &progress{stateEpoch: out.StateEpoch, leaderEpoch: leaderEpoch, start: p.start, runs: p.runs})
			}
		})
		return w.finish()
	}, func(err error) {
		if err != nil {
			each(func(_ protocol.PartitionID, _ int32, out *kmsg.ReadShareGroupStateResponseTopicPartition) {
				out.ErrorCode = protocol.CodeOf(err)
			})
		}
		done(resp)
	})
}

// maxClaimedRuns bounds one reply. The leader asks again for the rest.
const maxClaimedRuns = 100_000

// WriteProgress replaces partitions' stored state. A write that a later one has overtaken changes nothing.
func (c *Coordinator) WriteProgress(req *kmsg.WriteShareGroupStateRequest, done func(*kmsg.WriteShareGroupStateResponse)) {
	resp := &kmsg.WriteShareGroupStateResponse{Version: req.Version, Topics: make([]kmsg.WriteShareGroupStateResponseTopic, len(req.Topics))}
	var sequence int64
	req.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == SequenceTag {
			sequence = (&kbin.Reader{Src: value}).Int64()
		}
	})
	answer := func(write func(protocol.TopicID, *kmsg.WriteShareGroupStateRequestTopicPartition) error) {
		for i := range req.Topics {
			topic := &req.Topics[i]
			results := make([]kmsg.WriteShareGroupStateResponseTopicPartition, len(topic.Partitions))
			resp.Topics[i] = kmsg.WriteShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: results}
			for j := range results {
				results[j].Partition, results[j].ErrorCode = topic.Partitions[j].Partition, protocol.CodeOf(write(topic.TopicID, &topic.Partitions[j]))
			}
		}
	}
	c.submit(req.GroupID, func(s *Shard) error {
		w := s.writeProgress(req.GroupID)
		answer(func(topic protocol.TopicID, asked *kmsg.WriteShareGroupStateRequestTopicPartition) error {
			return w.replace(protocol.PartitionID{Topic: topic, Index: asked.Partition}, asked, sequence)
		})
		return w.finish()
	}, func(err error) {
		if err != nil {
			answer(func(protocol.TopicID, *kmsg.WriteShareGroupStateRequestTopicPartition) error { return err })
		}
		done(resp)
	})
}

func (w *progressWriter) replace(id protocol.PartitionID, asked *kmsg.WriteShareGroupStateRequestTopicPartition, sequence int64) error {
	p := w.shard.groups[w.group].progressOf(id)
	switch {
	case p == nil || p.stateEpoch != asked.StateEpoch:
		return kerr.FencedStateEpoch
	case asked.StartOffset == Unchanged:
		return nil
	case asked.StartOffset < 0 || sequence <= 0:
		return kerr.InvalidRequest
	case sequence <= p.sequence:
		return nil
	}
	next := progress{p.stateEpoch, p.leaderEpoch, sequence, asked.StartOffset, make([]byte, 0, 4*len(asked.StateBatches))}
	first := asked.StartOffset
	for _, b := range asked.StateBatches {
		if b.FirstOffset != first || b.LastOffset < first || b.DeliveryCount < 0 || b.DeliveryCount > math.MaxUint8 {
			return kerr.InvalidRequest
		}
		next.runs = append(binary.AppendUvarint(next.runs, uint64(b.LastOffset-first)+1), byte(b.DeliveryState), byte(b.DeliveryCount))
		first = b.LastOffset + 1
	}
	if next.eachRun(func(storedRun) {}) != nil { // A record that Apply refuses would take the whole shard down.
		return kerr.InvalidRequest
	}
	if err := w.shard.admitChange(next.size()-p.size(), kerr.CoordinatorNotAvailable); err != nil {
		return err
	}
	w.put(id, &next)
	return nil
}
