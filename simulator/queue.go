package simulator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

const (
	queueGroup   = "queue"
	lockDuration = time.Second
	// deliveryLimit is high enough that faults never use up a record's deliveries.
	deliveryLimit = 25
)

var queueTopics = []string{keptTopic, expiringTopic, compactedTopic}

// queueLoad is a share group. Its history is judged where the log keeps everything; elsewhere it must only reach the end.
type queueLoad struct {
	partitions []*partition
	histories  map[*partition]*history.Queue
	offsets    map[string]int64 // by value
	members    int
	ends       map[*partition]int64 // that the group must reach
	drained    bool
}

func (s *simulation) startQueue(t *task) {
	var changes []config.Change
	for _, setting := range [][2]string{
		{"share.auto.offset.reset", "earliest"}, {"share.isolation.level", "read_committed"},
		{"share.partition.max.record.locks", "100"}, {"share.delivery.count.limit", strconv.Itoa(deliveryLimit)},
		{"errors.deadletterqueue.topic.name", "dlq.queue"}, {"errors.deadletterqueue.copy.record.enable", "true"},
	} {
		changes = append(changes, config.Change{Name: setting[0], Value: &setting[1]})
	}
	t.fail(administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
		return c.AlterConfigs(ctx, []controller.ConfigChange{{Scope: config.ScopeGroup, Name: queueGroup, Changes: changes}}, false)
	}))
	expect(t, "the share group's settings to spread", s.allServing)
	s.queue = &queueLoad{histories: map[*partition]*history.Queue{}, offsets: map[string]int64{}, ends: map[*partition]int64{}}
	for _, p := range s.writable {
		if slices.Contains(queueTopics, p.name.Topic) {
			s.queue.partitions = append(s.queue.partitions, p)
		}
		if p.name.Topic == keptTopic {
			s.queue.histories[p] = s.history.NewQueue(p.label, deliveryLimit)
		}
	}
	s.startWriter(queueGroup, func(w writer) {
		_, err := insist(w, w.partitionNamed(protocol.OffsetsTopic, 0), func(t *task, p *process) (struct{}, error) {
			return struct{}{}, outcome(t, func(done func(error)) {
				req := &kmsg.ShareGroupHeartbeatRequest{GroupID: queueGroup, MemberID: "founder", SubscribedTopicNames: queueTopics}
				p.groups.ShareHeartbeat(group.Client{}, req, func(resp *kmsg.ShareGroupHeartbeatResponse) { done(kerr.ErrorForCode(resp.ErrorCode)) })
			})
		})
		w.fail(err)
		for range 3 {
			s.newHost(clientAddress).spawn(work)
		}
	})
}

// deposeUnawares moves the queue's leaderships off a process that goes on serving them, since it has not heard.
func deposeUnawares(t *task, p *process) {
	lagImage(t, p)
	for _, partition := range t.queue.partitions {
		if state := t.latest().Partition(partition.id); partition.name.Topic == keptTopic && state.Leader == p.id && !state.Reassigning() {
			others := slices.DeleteFunc(slices.Clone(state.Replicas), func(node int32) bool { return node == p.id })
			sendReassignment(t, controller.Reassignment{Partition: partition.name, Replicas: append(others, p.id)})
			t.notef("depose node %d from %s: %v", p.id, partition, administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
				return c.ElectLeaders(ctx, []protocol.TopicPartition{partition.name}, false)
			}))
		}
	}
}

// auditQueue follows the settling of the cluster. It waits until the coordinator has stored that every record is settled.
func (s *simulation) auditQueue(t *task) {
	if s.queue == nil {
		return
	}
	for _, p := range s.queue.partitions {
		if !s.queue.drained {
			s.queue.ends[p] = s.logOn(s.latest().Partition(p.id).Leader, p).Offsets().End
		}
	}
	expect(t, "the share group to settle every record", func() error {
		described, err := call(t, s.route(s.partitionNamed(protocol.OffsetsTopic, 0)), requestTimeout, describeQueue)
		if err != nil {
			return err
		}
		for _, p := range s.queue.partitions {
			i := slices.IndexFunc(described, func(topic kmsg.DescribeShareGroupOffsetsResponseGroupTopic) bool { return topic.TopicID == p.id.Topic })
			if start := described[i].Partitions[p.id.Index].StartOffset; start < s.queue.ends[p] {
				return fmt.Errorf("it is at offset %d of %s, which ends at %d", start, p, s.queue.ends[p])
			}
		}
		return nil
	})
	for _, p := range s.queue.partitions {
		if h := s.queue.histories[p]; h != nil && !s.queue.drained {
			h.Drained(s.queue.ends[p])
		}
	}
	s.queue.drained = true
}

func describeQueue(t *task, p *process) ([]kmsg.DescribeShareGroupOffsetsResponseGroupTopic, error) {
	return result(t, func(done func([]kmsg.DescribeShareGroupOffsetsResponseGroupTopic, error)) {
		req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: queueGroup}}}
		p.groups.DescribeShareOffsets(req, func(resp *kmsg.DescribeShareGroupOffsetsResponse) {
			done(resp.Groups[0].Topics, kerr.ErrorForCode(resp.Groups[0].ErrorCode))
		})
	})
}
