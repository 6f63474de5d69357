package broker

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// listTransactions: v1 filters by age (KIP-994), v2 by a pattern for the whole ID (KIP-1152).
func (n *Node) listTransactions(c *call, req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
	var filter txn.Filter
	filter.States, resp.UnknownStateFilters = parseTransactionStates(req.StateFilters)
	if len(req.ProducerIDFilters) > 0 {
		filter.ProducerIDs = map[int64]bool{}
		for _, id := range req.ProducerIDFilters {
			filter.ProducerIDs[id] = true
		}
	}
	if req.Version >= 1 && req.DurationFilterMillis >= 0 {
		filter.OlderThan = new(time.Duration(min(req.DurationFilterMillis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond)
	}
	if pattern := req.TransactionalIDPattern; pattern != nil && *pattern != "" {
		var err error
		if filter.Pattern, err = coordinator.CompilePattern(*pattern); err != nil {
			resp.ErrorCode = protocol.CodeOf(err)
			return resp
		}
	}
	found, err := n.txns.List(filter)
	resp.ErrorCode = protocol.CodeOf(err)
	for _, d := range found {
		if !n.may(c, acl.Describe, acl.TransactionalID(d.TransactionalID)) {
			continue
		}
		resp.TransactionStates = append(resp.TransactionStates,
			kmsg.ListTransactionsResponseTransactionState{TransactionalID: d.TransactionalID, ProducerID: d.ID, TransactionState: d.State.String()})
	}
	return resp
}

// parseTransactionStates returns a nil set for no names, which filters nothing.
func parseTransactionStates(names []string) (states map[kmsg.TransactionState]bool, unknown []string) {
	if len(names) > 0 {
		states = map[kmsg.TransactionState]bool{}
	}
	for _, name := range names {
		if state, err := kmsg.ParseTransactionState(name); err == nil && state.String() == name {
			states[state] = true
		} else {
			unknown = append(unknown, name)
		}
	}
	return states, unknown
}
