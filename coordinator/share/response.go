package share

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

var errUnconfirmed = protocol.Errorf(kerr.CoordinatorNotAvailable, "the acknowledgement was not stored in time; it may still take effect")

type answer struct {
	id protocol.PartitionID
	kmsg.ShareFetchResponseTopicPartition
	spans []protocol.Span
}

// respond names the partitions that have records, an error or acknowledgements, and those new to the session.
func (r *Request) respond(now time.Time) {
	answers := make([]answer, 0, 2)
	for i := range r.sources {
		s := &r.sources[i]
		a := answer{id: s.entry.id}
		a.AcquiredRecords = r.deliver(s, now)
		a.ErrorCode, a.spans = protocol.CodeOf(s.err), s.spans
		if len(a.spans) > 0 || s.err != nil || s.entry.announce {
			answers = append(answers, a)
		}
		s.entry.announce = s.err != nil
	}
	for _, out := range r.receipts {
		if q := out.queue; q != nil && q.stored < out.version {
			if out.err = q.ended; out.err == nil {
				out.err = errUnconfirmed
			}
		}
		a := answer{id: out.id}
		a.AcknowledgeErrorCode, a.AcknowledgeErrorMessage = protocol.CodeOf(out.err), protocol.MessageOf(out.err)
		answers = append(answers, a)
	}
	slices.SortStableFunc(answers, func(a, b answer) int { return a.id.Compare(b.id) })
	for i := range answers {
		r.add(&answers[i])
	}
}

// add takes answers in order, so a partition's receipts follow its records.
func (r *Request) add(a *answer) {
	topics := &r.Response.Topics
	if n := len(*topics); n == 0 || (*topics)[n-1].TopicID != a.id.Topic {
		*topics = append(*topics, kmsg.ShareFetchResponseTopic{TopicID: a.id.Topic})
	}
	partitions := &(*topics)[len(*topics)-1].Partitions
	if n := len(*partitions); n == 0 || (*partitions)[n-1].Partition != a.id.Index {
		a.Partition = a.id.Index
		*partitions, r.Records = append(*partitions, a.ShareFetchResponseTopicPartition), append(r.Records, a.spans)
	} else if p := &(*partitions)[n-1]; p.AcknowledgeErrorCode == 0 {
		p.AcknowledgeErrorCode, p.AcknowledgeErrorMessage = a.AcknowledgeErrorCode, a.AcknowledgeErrorMessage
	}
}

// Acknowledged returns Response as the reply to a ShareAcknowledge.
func (r *Request) Acknowledged() *kmsg.ShareAcknowledgeResponse {
	from := &r.Response
	resp := &kmsg.ShareAcknowledgeResponse{
		Version: from.Version, ErrorCode: from.ErrorCode, ErrorMessage: from.ErrorMessage, AcquisitionLockTimeoutMillis: from.AcquisitionLockTimeoutMillis,
	}
	for _, topic := range from.Topics {
		partitions := make([]kmsg.ShareAcknowledgeResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			partitions[i] = kmsg.ShareAcknowledgeResponseTopicPartition{
				Partition: p.Partition, ErrorCode: p.AcknowledgeErrorCode, ErrorMessage: p.AcknowledgeErrorMessage,
				CurrentLeader: kmsg.ShareAcknowledgeResponseTopicPartitionCurrentLeader(p.CurrentLeader),
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ShareAcknowledgeResponseTopic{TopicID: topic.TopicID, Partitions: partitions})
	}
	for _, node := range from.NodeEndpoints {
		resp.NodeEndpoints = append(resp.NodeEndpoints, kmsg.ShareAcknowledgeResponseNodeEndpoint(node))
	}
	return resp
}
