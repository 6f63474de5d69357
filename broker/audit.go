package broker

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/quota"
	"github.com/weirmq/weir/security/acl"
)

// change writes one item of an administrative request to the audit log, given its result.
type change func(code int16, details ...zap.Field)

func (record change) partition(code int16, topic string, index int32, more ...zap.Field) {
	record(code, append([]zap.Field{zap.String("topic", topic), zap.Int32("partition", index)}, more...)...)
}

func (record change) inGroup(id string) change {
	return func(code int16, details ...zap.Field) {
		record(code, append([]zap.Field{zap.String("group", id)}, details...)...)
	}
}

// changesBy returns nil if the caller's changes are not audited. A timeout is recorded too, since
// the change may follow.
func (n *Node) changesBy(c *call) change {
	if n.audit == nil || c.fromNode() {
		return nil
	}
	return func(code int16, details ...zap.Field) {
		switch code {
		case kerr.RequestTimedOut.Code:
			n.audit.Changed(c.audited(), append(details, zap.Bool("unconfirmed", true))...)
		case 0:
			n.audit.Changed(c.audited(), details...)
		}
	}
}

// auditChanges records what a request changed. Only fields named here are written, so a secret
// cannot get in by accident.
func (n *Node) auditChanges(c *call, req kmsg.Request, resp kmsg.Response) {
	record := n.changesBy(c)
	if record == nil {
		return
	}
	if dry := reflect.ValueOf(req).Elem().FieldByName("ValidateOnly"); dry.IsValid() && dry.Bool() {
		return
	}
	if req.Key() == kmsg.WriteTxnMarkers.Int16() && !n.static.Alone() && n.secret.AcceptsPlain() && n.may(c, acl.ClusterAction, acl.Cluster) {
		return // Without a secret this may be another node, which sends one for every transaction.
	}
	auditAccess(req, resp, record)
	auditTopics(req, resp, record)
	auditGroups(req, resp, record)
	auditCluster(req, resp, record)
}

func bindingFields(b acl.Binding) []zap.Field {
	return []zap.Field{
		zap.Stringer("permission", b.Permission), zap.String("to", b.Principal), zap.String("from", b.Host), zap.Stringer("operation", b.Operation),
		zap.Stringer("type", b.Type), zap.Stringer("pattern", b.Kind), zap.String("name", b.Name),
	}
}

func auditAccess(request kmsg.Request, response kmsg.Response, record change) {
	switch resp := response.(type) {
	case *kmsg.CreateACLsResponse:
		for i, result := range resp.Results {
			record(result.ErrorCode, bindingFields(bindingOf(request.(*kmsg.CreateACLsRequest).Creations[i]))...)
		}
	case *kmsg.DeleteACLsResponse:
		for _, result := range resp.Results {
			if result.ErrorCode != 0 {
				record(result.ErrorCode)
			}
			for _, m := range result.MatchingACLs {
				record(m.ErrorCode, bindingFields(bindingOf(kmsg.CreateACLsRequestCreation{ResourceType: m.ResourceType, ResourceName: m.ResourceName,
					ResourcePatternType: m.ResourcePatternType, Principal: m.Principal, Host: m.Host, Operation: m.Operation, PermissionType: m.PermissionType}))...)
			}
		}
	case *kmsg.AlterClientQuotasResponse:
		for i, e := range quotaEdits(request.(*kmsg.AlterClientQuotasRequest).Entries) {
			details := []zap.Field{zap.Stringer("entity", e.entity)}
			for _, op := range e.asked.Ops {
				if !op.Remove {
					details = append(details, zap.Float64(op.Key, op.Value))
				} else if quota.IsKey(op.Key) {
					details = append(details, zap.String(op.Key, "removed"))
				}
			}
			record(resp.Entries[i].ErrorCode, details...)
		}
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		set := map[string]bool{}
		for _, upsertion := range request.(*kmsg.AlterUserSCRAMCredentialsRequest).Upsertions {
			set[upsertion.Name] = true
		}
		for _, result := range resp.Results {
			record(result.ErrorCode, zap.String("user", result.User), zap.Bool("deleted", !set[result.User]))
		}
	}
}

func auditTopics(request kmsg.Request, response kmsg.Response, record change) {
	switch resp := response.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, topic := range resp.Topics {
			record(topic.ErrorCode, zap.String("topic", topic.Topic))
		}
	case *kmsg.DeleteTopicsResponse:
		for _, topic := range resp.Topics {
			record(topic.ErrorCode, zap.Stringp("topic", topic.Topic), zap.Stringer("id", protocol.TopicID(topic.TopicID)))
		}
	case *kmsg.CreatePartitionsResponse:
		for _, topic := range resp.Topics {
			record(topic.ErrorCode, zap.String("topic", topic.Topic))
		}
	case *kmsg.DeleteRecordsResponse:
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				record.partition(p.ErrorCode, topic.Topic, p.Partition, zap.Int64("start", p.LowWatermark))
			}
		}
	case *kmsg.AlterPartitionAssignmentsResponse:
		for i, topic := range resp.Topics {
			for j, p := range topic.Partitions {
				replicas := request.(*kmsg.AlterPartitionAssignmentsRequest).Topics[i].Partitions[j].Replicas
				record.partition(p.ErrorCode, topic.Topic, p.Partition, zap.Int32s("replicas", replicas))
			}
		}
	case *kmsg.ElectLeadersResponse:
		unclean := request.(*kmsg.ElectLeadersRequest).ElectionType == uncleanElection
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				record.partition(p.ErrorCode, topic.Topic, p.Partition, zap.Bool("unclean", unclean))
			}
		}
	case *kmsg.AlterReplicaLogDirsResponse:
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				record.partition(p.ErrorCode, topic.Topic, p.Partition)
			}
		}
	case *kmsg.WriteTxnMarkersResponse:
		for i, marker := range resp.Markers {
			commit := request.(*kmsg.WriteTxnMarkersRequest).Markers[i].Committed
			for _, topic := range marker.Topics {
				for _, p := range topic.Partitions {
					record.partition(p.ErrorCode, topic.Topic, p.Partition, zap.Int64("producer", marker.ProducerID), zap.Bool("commit", commit))
				}
			}
		}
	}
}

func auditGroups(request kmsg.Request, response kmsg.Response, record change) {
	switch resp := response.(type) {
	case *kmsg.DeleteGroupsResponse:
		for _, g := range resp.Groups {
			record(g.ErrorCode, zap.String("group", g.Group))
		}
	case *kmsg.OffsetDeleteResponse:
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				record.inGroup(request.(*kmsg.OffsetDeleteRequest).Group).partition(p.ErrorCode, topic.Topic, p.Partition)
			}
		}
	case *kmsg.AlterShareGroupOffsetsResponse:
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				record.inGroup(request.(*kmsg.AlterShareGroupOffsetsRequest).GroupID).partition(p.ErrorCode, topic.Topic, p.Partition)
			}
		}
	case *kmsg.DeleteShareGroupOffsetsResponse:
		for _, topic := range resp.Topics {
			record(topic.ErrorCode, zap.String("group", request.(*kmsg.DeleteShareGroupOffsetsRequest).GroupID), zap.String("topic", topic.Topic))
		}
	}
}

func auditCluster(request kmsg.Request, response kmsg.Response, record change) {
	switch resp := response.(type) {
	case *kmsg.AddRaftVoterResponse:
		record(resp.ErrorCode, zap.Int32("node", request.(*kmsg.AddRaftVoterRequest).VoterID))
	case *kmsg.RemoveRaftVoterResponse:
		record(resp.ErrorCode, zap.Int32("node", request.(*kmsg.RemoveRaftVoterRequest).VoterID))
	case *kmsg.UnregisterBrokerResponse:
		record(resp.ErrorCode, zap.Int32("node", request.(*kmsg.UnregisterBrokerRequest).BrokerID))
	case *kmsg.UnregisterControllerResponse:
		record(resp.ErrorCode, zap.Int32("node", request.(*kmsg.UnregisterControllerRequest).ControllerID))
	}
}

// auditEdits names the settings that changed. It leaves out their values, since any might be a secret.
func (n *Node) auditEdits(c *call, edits []edit) {
	for _, e := range edits {
		if record := n.changesBy(c); record != nil {
			record(protocol.CodeOf(e.err), zap.Stringer("type", e.kind), zap.String("name", e.name),
				zap.Strings("settings", mapped(e.changes, func(c config.Change) string { return c.Name })))
		}
	}
}
