package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
)

// skipWhatIsUnreadable closes cursors that no record will ever close. The last offsets before an end
// may be aborted or compacted away, or another member of the group may have read them.
func (r *reading) skipWhatIsUnreadable(ctx context.Context) error {
	patience := r.Timeout
	if r.Group != "" {
		patience += groupPatience
	}
	asking, cancel := context.WithDeadline(ctx, r.lastProgress.Add(patience))
	defer cancel()
	committed, cause := r.committed(asking)
	var stuck string
	for topic, cursors := range r.cursors {
		for partition, c := range cursors {
			before := c.next
			if at, found := committed.Lookup(topic, partition); found {
				r.advance(c, at.At)
			}
			// One partition with a record to come is reason enough to wait.
			if stuck == "" && !c.done() {
				cause = cmp.Or(cause, r.probe(asking, topic, partition, c))
			}
			if c.next > before {
				r.lastProgress = time.Now()
			}
			if stuck == "" && !c.done() {
				stuck = fmt.Sprintf("%s-%d was read up to offset %d of %d", topic, partition, c.next, c.end)
			}
		}
	}
	if stuck == "" || time.Since(r.lastProgress) < patience {
		return nil
	}
	return errors.Join(fmt.Errorf("%s, and then nothing came for %s; `weir cluster explain` may say why", stuck, patience), cause)
}

// groupPatience lets the session of a member that died run out.
const groupPatience = time.Minute

// probe moves a cursor up to the next record that a reader would be given.
func (r *reading) probe(ctx context.Context, topic string, partition int32, c *cursor) error {
	described, err := kadm.NewClient(r.scout).ListTopicsWithInternal(ctx, topic)
	if err != nil {
		return err
	}
	detail, known := described[topic].Partitions[partition]
	if !known || detail.Err != nil {
		return cmp.Or(detail.Err, client.TopicError(topic, kerr.UnknownTopicOrPartition))
	}
	req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	if req.SessionEpoch = -1; !r.Uncommitted {
		req.IsolationLevel = 1
	}
	for !c.done() {
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, c.next, probeBytes
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: described[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		resp, err := req.RequestWith(ctx, r.scout.Broker(int(detail.Leader)))
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return kerr.ErrorForCode(resp.ErrorCode)
		}
		reply := &resp.Topics[0].Partitions[0]
		fetched, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: c.next, IsolationLevel: r.isolation(), Topic: topic, Partition: partition},
			reply, kgo.DefaultDecompressor(), nil)
		readable := reply.LastStableOffset
		if r.Uncommitted {
			readable = reply.HighWatermark
		}
		switch {
		case fetched.Err != nil:
			return fetched.Err
		case len(fetched.Records) > 0:
			r.advance(c, fetched.Records[0].Offset)
			return nil
		case len(reply.RecordBatches) == 0 && readable >= c.end && resp.ThrottleMillis == 0:
			next = c.end // compaction left no batch at all
		case next <= c.next:
			return nil
		}
		r.advance(c, next)
	}
	return nil
}

const probeBytes = 256 << 10
