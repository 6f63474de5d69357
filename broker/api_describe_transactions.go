package broker

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

func (n *Node) describeTransactions(c *call, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	for id := range distinct(req.TransactionalIDs, func(id *string) string { return *id }) {
		d, err := n.txns.Describe(*id)
		err = cmp.Or(n.authorize(c, acl.Describe, acl.TransactionalID(*id)), err)
		state := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: *id, ErrorCode: protocol.CodeOf(err)}
		if err == nil {
			state.State, state.TimeoutMillis, state.StartTimestamp = d.State.String(), d.TimeoutMs, d.StartMs
			state.ProducerID, state.ProducerEpoch = d.ID, d.Epoch
			for topic, indexes := range txn.ByTopic(d.Partitions) {
				if n.may(c, acl.Describe, acl.Topic(topic)) {
					state.Topics = append(state.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
				}
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, state)
	}
	return resp
}
