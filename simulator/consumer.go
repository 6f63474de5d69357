package simulator

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/simulator/history"
	"github.com/weirmq/weir/storage/producers"
)

// consumer reads whatever one node will serve, through a fetch session.
type consumer struct {
	name          string
	node          int32
	readCommitted bool
	positions     map[*partition]int64
	// told holds the positions that the session has.
	told                    map[*partition]int64
	sessionID, sessionEpoch int32
}

func (s *simulation) startConsumer(node int32, readCommitted bool) {
	c := &consumer{
		name: fmt.Sprintf("consumer of node %d (read committed: %v)", node, readCommitted), node: node, readCommitted: readCommitted,
		positions: map[*partition]int64{}, told: map[*partition]int64{},
	}
	s.clients.consumers = append(s.clients.consumers, c)
	s.newHost(clientAddress).every(s.shape.thinkTime/2, c.poll)
}

func (c *consumer) assigned(s *simulation, partition *partition) bool {
	p := s.processOf(c.node)
	return p != nil && !partition.deleted && partition.policy != history.Opaque && (s.shape.followerReads || p.leaderOf(partition) == c.node)
}

func (c *consumer) poll(t *task) {
	req := c.nextRequest(t.simulation)
	if len(c.told) == 0 {
		c.sessionEpoch = 0
		return
	}
	resp, err := fetch(t, c.node, req, requestTimeout)
	defer t.recycle(resp.buffer)
	if err != nil || resp.ErrorCode != 0 {
		c.sessionEpoch = 0
		return
	}
	if c.sessionID, c.sessionEpoch = resp.SessionID, c.sessionEpoch+1; c.sessionID == 0 {
		c.sessionEpoch = 0
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			c.take(t, t.partitionByID(topic.TopicID, topic.Partitions[i].Partition), &topic.Partitions[i])
		}
	}
}

func (c *consumer) nextRequest(s *simulation) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.SessionID, req.SessionEpoch = 17, c.sessionID, c.sessionEpoch
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = 300, pick[int32](s, 1, 1, 500), pick[int32](s, 500, 1<<20, 1<<20)
	if c.readCommitted {
		req.IsolationLevel = 1
	}
	if c.sessionEpoch == 0 {
		clear(c.told)
	}
	for _, p := range s.lives {
		if p.policy == history.Opaque {
			continue
		}
		if s.faulty && s.chance(0.01) {
			c.positions[p] = s.random.Int64N(c.positions[p] + 1)
		}
		switch told, inSession := c.told[p]; {
		case !c.assigned(s, p):
			if delete(c.told, p); inSession {
				req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: p.id.Topic, Partitions: []int32{p.id.Index}})
			}
		case !inSession || told != c.positions[p]:
			at := kmsg.NewFetchRequestTopicPartition()
			at.Partition, at.FetchOffset, at.PartitionMaxBytes = p.id.Index, c.positions[p], pick[int32](s, 300, 1<<20, 1<<20)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: p.id.Topic, Partitions: []kmsg.FetchRequestTopicPartition{at}})
			c.told[p] = c.positions[p]
		}
	}
	return req
}

func (c *consumer) take(t *task, p *partition, reply *kmsg.FetchResponseTopicPartition) {
	switch err := kerr.ErrorForCode(reply.ErrorCode); {
	case err != nil && p.policy == history.Expire: // A follower leaves it to the leader to say OFFSET_OUT_OF_RANGE.
		c.skipToStart(t, p)
	case err != nil && !retriable(err):
		t.fail(fmt.Errorf("%s at offset %d of %s: %w", c.name, c.positions[p], p, err))
	case len(reply.RecordBatches) > 0:
		var aborted []producers.Aborted
		for _, a := range reply.AbortedTransactions {
			aborted = append(aborted, producers.Aborted{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset})
		}
		read := t.beginReading(p, history.Read{Reader: c.name, From: c.positions[p], ReadCommitted: c.readCommitted}, aborted)
		t.fail(read.addAll(reply.RecordBatches))
		t.notef("%s read %s from %d to %d", c.name, p, read.From, read.Upto)
		t.counts["batches fetched"]++
		t.history.Saw(p.label, read.Read)
		c.positions[p] = read.Upto
	}
}

func (c *consumer) skipToStart(t *task, partition *partition) {
	start, err := call(t, c.node, requestTimeout, func(_ *task, p *process) (int64, error) {
		replica, err := p.replica(partition)
		if err != nil {
			return 0, err
		}
		found, err := replica.ListOffset(replication.OffsetQuery{Timestamp: replication.Earliest, LeaderEpoch: -1, ReplicaID: replication.DebugReplica})
		return found.Offset, err
	})
	if err == nil && start > c.positions[partition] {
		t.counts["consumer passed by retention"]++
		c.positions[partition] = start
	}
}
