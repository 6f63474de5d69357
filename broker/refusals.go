package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func mapped[A, B any](items []A, convert func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// refuseItems gives every item of a request the same error, for the APIs whose refusals hold more
// than a code. It reports whether this is one of them.
func refuseItems(request kmsg.Request, response kmsg.Response, code int16, message *string) bool {
	switch req := request.(type) {
	case *kmsg.CreateACLsRequest:
		response.(*kmsg.CreateACLsResponse).Results = mapped(req.Creations, func(kmsg.CreateACLsRequestCreation) kmsg.CreateACLsResponseResult {
			return kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: message}
		})
	case *kmsg.DeleteACLsRequest:
		response.(*kmsg.DeleteACLsResponse).Results = mapped(req.Filters, func(kmsg.DeleteACLsRequestFilter) kmsg.DeleteACLsResponseResult {
			return kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message}
		})
	case *kmsg.AlterClientQuotasRequest:
		response.(*kmsg.AlterClientQuotasResponse).Entries = mapped(req.Entries, func(e kmsg.AlterClientQuotasRequestEntry) kmsg.AlterClientQuotasResponseEntry {
			return alteredQuota(e.Entity, code, message)
		})
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		response.(*kmsg.AlterUserSCRAMCredentialsResponse).Results = refuseCredentials(req, code, message)
	case *kmsg.DescribeUserSCRAMCredentialsRequest:
		response.(*kmsg.DescribeUserSCRAMCredentialsResponse).Results = slices.Repeat(
			[]kmsg.DescribeUserSCRAMCredentialsResponseResult{{ErrorCode: code, ErrorMessage: message}}, len(req.Users))
	case *kmsg.InitProducerIDRequest:
		response.(*kmsg.InitProducerIDResponse).ProducerEpoch = -1
	case *kmsg.WriteTxnMarkersRequest:
		response.(*kmsg.WriteTxnMarkersResponse).Markers = mapped(req.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) kmsg.WriteTxnMarkersResponseMarker {
			return refusedMarker(m, code)
		})
	case *kmsg.AddPartitionsToTxnRequest:
		resp := response.(*kmsg.AddPartitionsToTxnResponse)
		for _, topic := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic,
				Partitions: mapped(topic.Partitions, func(index int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
					return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: code}
				})})
		}
	case *kmsg.TxnOffsetCommitRequest:
		resp := response.(*kmsg.TxnOffsetCommitResponse)
		for _, topic := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID,
				Partitions: mapped(topic.Partitions, func(p kmsg.TxnOffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitResponseTopicPartition {
					return kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code}
				})})
		}
	default:
		return refusePlacement(request, response, code, message)
	}
	return true
}

func refusedMarker(marker kmsg.WriteTxnMarkersRequestMarker, code int16) kmsg.WriteTxnMarkersResponseMarker {
	refused := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
	for _, topic := range marker.Topics {
		refused.Topics = append(refused.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic,
			Partitions: mapped(topic.Partitions, func(index int32) kmsg.WriteTxnMarkersResponseMarkerTopicPartition {
				return kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: code}
			})})
	}
	return refused
}

// refusePlacement is refuseItems for the APIs that say where partitions live.
func refusePlacement(request kmsg.Request, response kmsg.Response, code int16, message *string) bool {
	switch req := request.(type) {
	case *kmsg.ElectLeadersRequest:
		resp := response.(*kmsg.ElectLeadersResponse)
		for _, topic := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Topic,
				Partitions: mapped(topic.Partitions, func(index int32) kmsg.ElectLeadersResponseTopicPartition {
					return kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code, ErrorMessage: message}
				})})
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		resp := response.(*kmsg.AlterPartitionAssignmentsResponse)
		for _, topic := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic,
				Partitions: mapped(topic.Partitions, func(p kmsg.AlterPartitionAssignmentsRequestTopicPartition) kmsg.AlterPartitionAssignmentsResponseTopicPartition {
					return kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, ErrorMessage: message}
				})})
		}
	case *kmsg.ListPartitionReassignmentsRequest:
		resp := response.(*kmsg.ListPartitionReassignmentsResponse)
		for _, topic := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Topic,
				Partitions: mapped(topic.Partitions, func(index int32) kmsg.ListPartitionReassignmentsResponseTopicPartition {
					return kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index}
				})})
		}
	case *kmsg.AlterReplicaLogDirsRequest:
		resp := response.(*kmsg.AlterReplicaLogDirsResponse)
		for _, dir := range req.Dirs {
			for _, topic := range dir.Topics {
				resp.Topics = append(resp.Topics, kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic,
					Partitions: mapped(topic.Partitions, func(index int32) kmsg.AlterReplicaLogDirsResponseTopicPartition {
						return kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: code}
					})})
			}
		}
	default:
		return false
	}
	return true
}
