package simulator

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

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

func (p *process) produce(t *task, b *batch, allReplicas bool) (int64, error) {
	replica, err := p.replica(b.partition)
	if err != nil {
		return 0, err
	}
	received := p.takeBuffer()
	defer p.recycle(received)
	received.bytes = append(received.bytes, b.bytes...)
	batch, err := protocol.ValidateProduced(received.bytes, produceVersion, replica.Config(), p.clock().UnixMilli())
	if err != nil {
		return 0, err
	}
	options := replication.AppendOptions{Origin: producers.FromClient, AllReplicas: allReplicas}
	if batch.IsTransactional() {
		if options.Guard, err = p.enrol(t, replica, b.within, batch.BaseSequence()); err != nil {
			return 0, err
		}
	}
	return p.append(t, replica, batch, options)
}

// enrol makes sure that the transaction includes the partition, unless it is open here already.
func (p *process) enrol(t *task, replica *replication.Partition, producer *transactor, sequence int32) (producers.Guard, error) {
	if t.tooLate(producer.v2) {
		return 0, errTimedOut
	}
	if err := replica.CheckLeader(-1); err != nil {
		return 0, err
	}
	guard, err := replica.Log().BeginVerification(producers.Claim{ProducerID: producer.ID, Epoch: producer.Epoch, Sequence: sequence, V2: producer.v2})
	if guard == 0 {
		return 0, err
	}
	_, err = call(t, p.leaderOf(p.partitionNamed(protocol.TransactionsTopic, 0)), requestTimeout, func(t *task, other *process) (txn.Producer, error) {
		if other.image.TopicByID(replica.Log().ID().Topic) == nil {
			return txn.NoProducer, kerr.CoordinatorNotAvailable // as knowsTheSameTopics has the broker answer
		}
		return result(t, func(done func(txn.Producer, error)) {
			if producer.v2 {
				other.txns.AddPartition(producer.id, producer.Producer, replica.Log().Name(), true, done)
			} else {
				other.txns.Verify(producer.id, producer.Producer, replica.Log().Name(), done)
			}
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
			err := p.sendMarker(t, name, marker)
			p.notef("marker %+v commit %v to %s: %v", marker.Producer, marker.Commit, name, err)
			if !txn.Delivered(err) {
				failed = append(failed, name)
			}
			if pending--; pending == 0 {
				report(failed)
			}
		})
	}
}

// sendMarker excuses a topic that is known to be deleted.
func (p *process) sendMarker(t *task, name protocol.TopicPartition, marker txn.Marker) error {
	if state := p.image.Topic(name.Topic).Partition(name.Index); state != nil {
		return request(t, state.Leader, requestTimeout, func(t *task, leader *process) error { return leader.writeMarker(t, name, marker) })
	}
	if err := p.catchUp(t); err != nil || p.image.Topic(name.Topic) == nil {
		return err
	}
	return kerr.NotLeaderForPartition
}

func (p *process) writeMarker(t *task, name protocol.TopicPartition, marker txn.Marker) error {
	if t.tooLate(marker.V2) {
		return errTimedOut
	}
	ref := replication.TopicRef{Name: name.Topic}
	replica, err := p.replicas.Topic(ref).Locate(ref, name.Index, true)
	if err != nil {
		return err
	}
	origin := producers.FromCoordinator
	if marker.V2 {
		origin = producers.FromCoordinatorV2
	}
	batch := protocol.MarkerBatch(marker.ID, marker.Epoch, marker.Commit, marker.CoordinatorEpoch, p.clock().UnixMilli())
	if name.Topic == protocol.OffsetsTopic {
		return outcome(t, func(done func(error)) { p.groups.WriteMarker(name.Index, batch, origin, done) })
	}
	_, err = p.append(t, replica, batch, replication.AppendOptions{Origin: origin, AllReplicas: true})
	return err
}
