package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
)

func (n *Node) describeTransactions(_ *call, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	for id := range distinct(req.TransactionalIDs, func(id *string) string { return *id }) {
		d, err := n.txns.Describe(*id)
		state := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: *id, ErrorCode: protocol.CodeOf(err)}
		if err == nil {
			state.State, state.TimeoutMillis, state.StartTimestamp = d.State.String(), d.TimeoutMs, d.StartMs
			state.ProducerID, state.ProducerEpoch = d.ID, d.Epoch
			for topic, indexes := range txn.ByTopic(d.Partitions) {
				state.Topics = append(state.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, state)
	}
	return resp
}
