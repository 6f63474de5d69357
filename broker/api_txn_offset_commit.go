package broker

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage/producers"
)

// txnOffsetCommit stores offsets that take effect when the producer's transaction commits. v3 names
// the member, v4 can say TRANSACTION_ABORTABLE, v5 joins the transaction itself (transactions v2),
// and v6 uses topic IDs.
func (n *Node) txnOffsetCommit(c *call, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	request := &group.CommitRequest{
		Version: req.Version, Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, RetentionMs: -1,
	}
	finder := n.findTopics(c.ctx)
	for _, topic := range req.Topics {
		ref := replication.TopicRef{Name: topic.Topic, ID: topic.TopicID, ByID: req.Version >= 6}
		for _, p := range topic.Partitions {
			request.Commits = append(request.Commits, finder.commit(c, ref, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata))
		}
	}
	guard, err := n.verifyOffsetsTransaction(c, req)
	request.Transaction = &group.Transaction{ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch, Guard: guard}
	if err != nil {
		request.Fail(coordinator.ClientError(err))
	} else if _, ok := await(c, func(done func(struct{})) { n.groups.CommitOffsets(request, func() { done(struct{}{}) }) }); !ok {
		return nil
	}

	resp, commits := &kmsg.TxnOffsetCommitResponse{Version: req.Version}, request.Commits
	for _, topic := range req.Topics {
		result := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, commit := range commits[:len(topic.Partitions)] {
			result.Partitions = append(result.Partitions,
				kmsg.TxnOffsetCommitResponseTopicPartition{Partition: commit.Partition, ErrorCode: txnCommitCode(commit.Err, req.Version)})
		}
		resp.Topics, commits = append(resp.Topics, result), commits[len(topic.Partitions):]
	}
	return resp
}

// verifyOffsetsTransaction makes sure that the group's partition is part of the open transaction.
func (n *Node) verifyOffsetsTransaction(c *call, req *kmsg.TxnOffsetCommitRequest) (producers.Guard, error) {
	switch {
	case req.Group == "":
		return 0, kerr.InvalidGroupID
	case req.ProducerID < 0 || req.ProducerEpoch < 0:
		return 0, kerr.InvalidProducerIDMapping
	}
	p, err := n.leaderOf(c.ctx, protocol.TopicPartition{Topic: protocol.OffsetsTopic, Index: n.groups.Runtime().IndexFor(req.Group)})
	if err != nil {
		return 0, kerr.NotCoordinator
	}
	return n.verifyTransaction(c.ctx, p, req.TransactionalID, producers.Claim{ProducerID: req.ProducerID, Epoch: req.ProducerEpoch, V2: req.Version >= 5})
}

// txnCommitCode replaces the errors that a version's clients do not know.
func txnCommitCode(err error, version int16) int16 {
	switch {
	case version < 2 && errors.Is(err, kerr.CoordinatorLoadInProgress):
		return kerr.CoordinatorNotAvailable.Code
	case version < 4 && errors.Is(err, kerr.TransactionAbortable):
		return kerr.InvalidTxnState.Code
	}
	return protocol.CodeOf(err)
}
