package simulator

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage/producers"
)

// This file stands in for package broker's handlers, which are tied to sockets and goroutines.

const (
	requestTimeout = 700 * time.Millisecond
	produceVersion = 12
)

type waiter func(error)

func (w waiter) Done(err error) { w(err) }

func (p *process) replica(partition *partition) (*replication.Partition, error) {
	if replica := p.replicas.Partition(partition.id); replica != nil {
		return replica, nil
	}
	return nil, kerr.NotLeaderForPartition
}

// append returns the batch's offset once it is acknowledged.
func (p *process) append(t *task, replica *replication.Partition, batch protocol.Batch, options replication.AppendOptions) (int64, error) {
	var offset int64
	err := outcome(t, func(done func(error)) {
		options.LeaderEpoch, options.Waiter, options.Deadline = -1, waiter(done), p.clock().Add(2*requestTimeout)
		appended, err := replica.Append(batch, options)
		if offset = appended.BaseOffset; err != nil {
			done(err)
		} else if appended.Duplicate {
			p.counts["retry recognised"]++
		}
	})
	return offset, err
}

func (p *process) produce(t *task, partition *partition, records protocol.Batch, allReplicas bool, txnID string) (int64, error) {
	replica, err := p.replica(partition)
	if err != nil {
		return 0, err
	}
	batch, err := protocol.ValidateProduced(slices.Clone(records), produceVersion, replica.Config(), p.clock().UnixMilli())
	if err != nil {
		return 0, err
	}
	options := replication.AppendOptions{Origin: producers.FromClient, AllReplicas: allReplicas}
	if batch.IsTransactional() {
		if options.Guard, err = p.enrol(t, replica, txnID, txn.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}, batch.BaseSequence()); err != nil {
			return 0, err
		}
	}
	return p.append(t, replica, batch, options)
}

// enrol has the coordinator add the partition to the transaction, unless that is open here already.
func (p *process) enrol(t *task, replica *replication.Partition, txnID string, producer txn.Producer, sequence int32) (producers.Guard, error) {
	if err := replica.CheckLeader(-1); err != nil {
		return 0, err
	}
	guard, err := replica.Log().BeginVerification(producers.Claim{ProducerID: producer.ID, Epoch: producer.Epoch, Sequence: sequence, V2: true})
	if guard == 0 {
		return 0, err
	}
	_, err = call(t, p.leaderOf(p.partitionNamed(protocol.TransactionsTopic, 0)), requestTimeout, func(t *task, other *process) (txn.Producer, error) {
		return result(t, func(done func(txn.Producer, error)) {
			other.txns.AddPartition(txnID, producer, replica.Log().Name(), done)
		})
	})
	return guard, err
}

func (p *process) leaderOf(partition *partition) int32 {
	if state := p.image.Partition(partition.id); state != nil {
		return state.Leader
	}
	return -1
}

func (p *process) deliverMarker(marker txn.Marker, report func(failed []protocol.TopicPartition)) {
	var failed []protocol.TopicPartition
	pending := len(marker.Partitions)
	for _, name := range marker.Partitions {
		p.spawn(func(t *task) {
			partition := p.partitionNamed(name.Topic, name.Index)
			err := request(t, p.leaderOf(partition), requestTimeout, func(t *task, leader *process) error { return leader.writeMarker(t, partition, marker) })
			p.notef("marker %+v commit %v to %s: %v", marker.Producer, marker.Commit, partition, err)
			if !txn.Delivered(err) {
				failed = append(failed, name)
			}
			if pending--; pending == 0 {
				report(failed)
			}
		})
	}
}

func (p *process) writeMarker(t *task, partition *partition, marker txn.Marker) error {
	replica, err := p.replica(partition)
	if err != nil {
		return err
	}
	origin := producers.FromCoordinator
	if marker.V2 {
		origin = producers.FromCoordinatorV2
	}
	batch := protocol.MarkerBatch(marker.ID, marker.Epoch, marker.Commit, marker.CoordinatorEpoch, p.clock().UnixMilli())
	if partition.name.Topic == protocol.OffsetsTopic {
		return outcome(t, func(done func(error)) { p.groups.WriteMarker(partition.id.Index, batch, origin, done) })
	}
	_, err = p.append(t, replica, batch, replication.AppendOptions{Origin: origin, AllReplicas: true})
	return err
}

// commitOffset commits for the first partition. The group's name is also its transactional ID.
func (p *process) commitOffset(t *task, groupID string, offset int64, producer txn.Producer) error {
	first := p.partitions[0]
	req := &group.CommitRequest{Version: 9, Group: groupID, Generation: -1, RetentionMs: -1,
		Commits: []group.Commit{{Topic: first.name.Topic, TopicID: first.id.Topic, LeaderEpoch: -1, Offset: offset}}}
	if producer != txn.NoProducer {
		req.Transaction = &group.Transaction{ProducerID: producer.ID, ProducerEpoch: producer.Epoch}
		replica, err := p.replica(p.partitionNamed(protocol.OffsetsTopic, 0))
		if err == nil {
			req.Transaction.Guard, err = p.enrol(t, replica, groupID, producer, 0)
		}
		if err != nil {
			return coordinator.ClientError(err)
		}
	}
	return outcome(t, func(done func(error)) { p.groups.CommitOffsets(req, func() { done(req.Commits[0].Err) }) })
}

func (p *process) fetchOffset(t *task, groupID string) (int64, error) {
	req := &kmsg.OffsetFetchRequest{Version: 9, RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{
		Group: groupID, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: p.partitions[0].name.Topic, Partitions: []int32{0}}},
	}}}
	return result(t, func(done func(int64, error)) {
		p.groups.FetchOffsets(req, func(groups []kmsg.OffsetFetchResponseGroup) {
			if err := kerr.ErrorForCode(groups[0].ErrorCode); err != nil {
				done(0, err)
				return
			}
			entry := groups[0].Topics[0].Partitions[0]
			done(entry.Offset, kerr.ErrorForCode(entry.ErrorCode))
		})
	})
}

// fetch sends req to a node. Both messages go through their encoding.
func fetch(t *task, node int32, req *kmsg.FetchRequest, timeout time.Duration) (*kmsg.FetchResponse, error) {
	received := &kmsg.FetchRequest{Version: req.Version}
	t.fail(received.ReadFrom(req.AppendTo(nil)))
	return call(t, node, timeout, func(t *task, p *process) (*kmsg.FetchResponse, error) {
		f := p.replicas.BeginFetch(received, true, p.clock())
		for !f.Poll(p.clock()) {
			t.awaitFor(f.Deadline().Sub(p.clock()), func() bool { return len(f.Changed()) > 0 })
		}
		defer f.Close()
		var err error
		records := f.Records
		for _, topic := range f.Response.Topics {
			for i := range topic.Partitions {
				data, readErr := readSpans(records[0])
				topic.Partitions[i].RecordBatches, records, err = data, records[1:], errors.Join(err, readErr)
			}
		}
		resp := &kmsg.FetchResponse{Version: received.Version}
		return resp, errors.Join(err, resp.ReadFrom(f.Response.AppendTo(nil)))
	})
}

func readSpans(spans []protocol.Span) (data []byte, err error) {
	defer protocol.ReleaseSpans(spans)
	for _, span := range spans {
		part := span.Bytes
		if span.File != nil {
			part = make([]byte, span.Length)
			if _, err := span.File.ReadAt(part, span.Offset); err != nil {
				return nil, err
			}
		}
		data = append(data, part...)
	}
	return data, nil
}

func (p *process) startFetchers(t *task) {
	for started := 0; ; started++ {
		t.await(func() bool { return len(p.replicas.Fetchers()) > started })
		fetcher := p.replicas.Fetchers()[started]
		p.spawn(func(t *task) {
			for {
				p.replicate(t, fetcher)
			}
		})
	}
}

func (p *process) replicate(t *task, fetcher *replication.Fetcher) {
	req, retryAt := fetcher.NextRequest(p.clock())
	if req == nil {
		changed := func() bool { return len(fetcher.Changed()) > 0 }
		if retryAt.IsZero() {
			t.await(changed)
		} else if !t.awaitFor(retryAt.Sub(p.clock()), changed) {
			return
		}
		<-fetcher.Changed()
		return
	}
	resp, err := fetch(t, fetcher.Leader, req, p.settings.ReplicaSocketTimeout)
	if err != nil {
		fetcher.Fail(err, p.clock())
		return
	}
	for _, topic := range resp.Topics {
		for _, reply := range topic.Partitions {
			if reply.DivergingEpoch.EndOffset >= 0 || reply.ErrorCode == kerr.OffsetOutOfRange.Code {
				t.await(p.filesFree)
				t.activity = "a truncation"
				p.perhapsStopWithin(0.15, 8)
				p.counts["follower diverged"]++
				p.notef("%s diverges from node %d, which starts at %d: %+v",
					p.partitionByID(topic.TopicID, reply.Partition), fetcher.Leader, reply.LogStartOffset, reply.DivergingEpoch)
			}
		}
	}
	fetcher.Handle(resp, p.clock())
	t.activity = ""
}
