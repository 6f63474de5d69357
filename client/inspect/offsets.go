package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps with which ListOffsets asks for the ends of a log.
const earliest, latest = -2, -1

// leaderPatience bounds the wait for offsets, so that one hung leader does not hide the others'.
const leaderPatience = 10 * time.Second

// controllerPatience bounds a question whose answer is welcome but not needed.
const controllerPatience = time.Second

type partitionID struct {
	topic     string
	partition int32
}

// offsets holds what the leaders answered, and for other partitions why there is no answer.
type offsets struct {
	found  map[partitionID]int64
	failed map[partitionID]error
}

func (o offsets) orUnknown(id partitionID) int64 {
	if offset, ok := o.found[id]; ok {
		return offset
	}
	return Unknown
}

func (o offsets) get(id partitionID) (int64, error) {
	offset, ok := o.found[id]
	if ok {
		return offset, nil
	}
	cause := o.failed[id]
	if cause == nil {
		cause = errors.New("its leader did not answer")
	}
	return 0, unavailable(id, cause)
}

func unavailable(id partitionID, cause error) error {
	return fmt.Errorf("partition %s-%d is unavailable: %w; `weir cluster explain %s` says why", id.topic, id.partition, cause, id.topic)
}

// withLeaders lists the partitions that are worth asking about: kgo would wait for the others.
func withLeaders(topics ...kmsg.MetadataResponseTopic) map[string][]int32 {
	led := map[string][]int32{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Leader != Unknown {
				led[*t.Topic] = append(led[*t.Topic], p.Partition)
			}
		}
	}
	return led
}

func listOffsets(ctx context.Context, cl *kgo.Client, partitions map[string][]int32, timestamp int64, committed bool) offsets {
	result := offsets{found: map[partitionID]int64{}, failed: map[partitionID]error{}}
	if len(partitions) == 0 {
		return result
	}
	req := kmsg.NewPtrListOffsetsRequest()
	if committed {
		req.IsolationLevel = 1
	}
	for topic, numbers := range partitions {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, number := range numbers {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, timestamp
			asked.Partitions = append(asked.Partitions, p)
		}
		req.Topics = append(req.Topics, asked)
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	for _, shard := range cl.RequestSharded(ctx, req) {
		result.add(shard)
	}
	return result
}

func (o offsets) add(shard kgo.ResponseShard) {
	if shard.Err != nil {
		for _, t := range shard.Req.(*kmsg.ListOffsetsRequest).Topics {
			for _, p := range t.Partitions {
				o.failed[partitionID{t.Topic, p.Partition}] = shard.Err
			}
		}
		return
	}
	for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range t.Partitions {
			if id := (partitionID{t.Topic, p.Partition}); p.ErrorCode == 0 {
				o.found[id] = p.Offset
			} else {
				o.failed[id] = kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
}
