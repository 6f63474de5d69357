package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

const firstAddPartitionsBetweenBrokers = 4

// enrolment asks a coordinator to put partitions in a transaction, or only to confirm that they are.
type enrolment struct {
	transactionalID string
	producer        txn.Producer
	partitions      []protocol.TopicPartition
	verifyOnly, v2  bool
}

func admitEnrolment(n *Node, c *call, req *kmsg.AddPartitionsToTxnRequest) error {
	if req.Version >= firstAddPartitionsBetweenBrokers {
		return n.authorize(c, acl.ClusterAction, acl.Cluster)
	}
	return n.authorize(c, acl.Write, acl.TransactionalID(req.TransactionalID))
}

// addPartitionsToTxn: v2 adds PRODUCER_FENCED. From v4 the sender is a partition's leader, which may
// batch transactions and ask only for verification (KIP-890).
func (n *Node) addPartitionsToTxn(c *call, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	finder := n.findTopics(c.ctx)
	if req.Version >= firstAddPartitionsBetweenBrokers {
		for i := range req.Transactions {
			resp.Transactions = append(resp.Transactions, n.addToTransaction(c, &finder, &req.Transactions[i], req.Version))
		}
		return resp
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, topic := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range n.addToTransaction(c, &finder, &asked, req.Version).Topics {
		answer := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(partition))
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (n *Node) addToTransaction(c *call, finder *topicFinder, asked *kmsg.AddPartitionsToTxnRequestTransaction, version int16) kmsg.AddPartitionsToTxnResponseTransaction {
	e := enrolment{
		transactionalID: asked.TransactionalID, producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch},
		verifyOnly: asked.VerifyOnly, v2: version >= firstAddPartitionsBetweenBrokers,
	}
	for _, topic := range asked.Topics {
		e.partitions = txn.AppendPartitions(e.partitions, topic.Topic, topic.Partitions)
	}
	results := refuseUnusable(finder, e.partitions, func(topic string) error {
		switch {
		case e.v2:
			return nil // The leader that sends it has checked its client.
		case n.acls != nil && protocol.IsInternalTopic(topic):
			return kerr.TopicAuthorizationFailed // A group's offsets join by AddOffsetsToTxn, which checks the group.
		}
		return n.authorize(c, acl.Write, acl.Topic(topic))
	})
	switch {
	case results != nil:
	case slices.ContainsFunc(asked.Topics, func(t kmsg.AddPartitionsToTxnRequestTransactionTopic) bool {
		return !finder.knowsTagged(&t.UnknownTags)
	}):
		results = sameForAll(len(e.partitions), kerr.CoordinatorNotAvailable)
	default:
		results = n.enrolHere(&e)
	}
	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for _, topic := range asked.Topics {
		partitions := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(topic.Partitions))
		for i, index := range topic.Partitions {
			partitions[i].Partition, partitions[i].ErrorCode = index, txnCode(results[i], version >= 2)
		}
		results = results[len(partitions):]
		answer.Topics = append(answer.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return answer
}

// refuseUnusable returns nil if every partition can join a transaction, and otherwise an error for each.
func refuseUnusable(finder *topicFinder, partitions []protocol.TopicPartition, authorize func(topic string) error) (results []error) {
	for i, partition := range partitions {
		err := authorize(partition.Topic)
		switch exists := err == nil && finder.holding(replication.TopicRef{Name: partition.Topic}, partition.Index).Has(partition.Index); {
		case err != nil:
		case !exists && finder.unsure:
			err = kerr.CoordinatorNotAvailable
		case !exists:
			err = kerr.UnknownTopicOrPartition
		case partition.Topic == protocol.TransactionsTopic:
			err = kerr.InvalidTopicException
		case finder.node.isMirrored(partition.Topic):
			err = replication.ErrMirrored(partition.Topic)
		default:
			continue
		}
		if results == nil {
			results = sameForAll(len(partitions), kerr.OperationNotAttempted)
		}
		results[i] = err
	}
	return results
}

// enrolHere asks this node's coordinator, and returns a result for each partition.
func (n *Node) enrolHere(e *enrolment) []error {
	if !e.verifyOnly {
		return sameForAll(len(e.partitions), n.txns.AddPartitions(e.transactionalID, e.producer, e.partitions, e.v2))
	}
	included, err := n.txns.Verify(e.transactionalID, e.producer, e.partitions)
	results := sameForAll(len(e.partitions), err)
	for i := range included {
		if err == nil && !included[i] {
			results[i] = kerr.TransactionAbortable
		}
	}
	return results
}

func sameForAll(count int, err error) []error { return slices.Repeat([]error{err}, count) }
