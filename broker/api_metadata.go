package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

const autoCreateTimeout = 5 * time.Second

// metadata: in v0 an empty list means every topic, v4 lets the client refuse auto-creation, v10
// adds topic IDs and v12 lookups by them.
func (n *Node) metadata(c *call, req *kmsg.MetadataRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.MetadataResponse)
	if req.Version < 12 && slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil || t.TopicID != [16]byte{} }) {
		for _, topic := range req.Topics {
			refused := kmsg.NewMetadataResponseTopic()
			refused.Topic, refused.TopicID, refused.ErrorCode = cmp.Or(topic.Topic, new("")), topic.TopicID, kerr.InvalidRequest.Code
			resp.Topics = append(resp.Topics, refused)
		}
		return resp
	}
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	asked := distinctTopics(req.Topics)
	missing := n.resolveMissing(c, asked, req.Version < 4 || req.AllowAutoTopicCreation)
	image := n.cluster.Image()
	for _, id := range image.BrokerIDs() {
		if b, ok := addressOf(image, id, c.listener()); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
		}
	}
	resp.ClusterID, resp.ControllerID = &image.ClusterID, n.adminBroker(image, c.listener())
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = n.clusterOperations(c)
	}
	view := topicView{image: image, version: req.Version, brokers: resp.Brokers}
	if req.IncludeTopicAuthorizedOperations {
		view.operations = func(topic string) int32 { return n.authorizedOperations(c, acl.Topic(topic)) }
	}
	if all {
		resp.Topics = make([]kmsg.MetadataResponseTopic, 0, image.TopicCount())
		for topic := range image.Topics() {
			if n.may(c, acl.Describe, acl.Topic(topic.Name)) {
				resp.Topics = append(resp.Topics, view.describe(topic))
			}
		}
	}
	for _, ref := range asked {
		topic, name := ref.in(image), ref.name
		if topic != nil {
			name = &topic.Name
		}
		if name != nil && n.authorize(c, acl.Describe, acl.Topic(*name)) != nil {
			hidden := kmsg.NewMetadataResponseTopic() // It repeats only what the client sent.
			hidden.Topic, hidden.TopicID, hidden.ErrorCode = ref.name, ref.id, kerr.TopicAuthorizationFailed.Code
			resp.Topics = append(resp.Topics, hidden)
			continue
		}
		if topic != nil {
			resp.Topics = append(resp.Topics, view.describe(topic))
			continue
		}
		absent := kmsg.NewMetadataResponseTopic()
		absent.Topic, absent.TopicID, absent.ErrorCode = ref.name, ref.id, protocol.CodeOf(missing(ref))
		if ref.name != nil {
			absent.IsInternal = protocol.IsInternalTopic(*ref.name)
			if view.operations != nil && absent.ErrorCode != kerr.TopicAuthorizationFailed.Code {
				absent.AuthorizedOperations = view.operations(*ref.name)
			}
		}
		resp.Topics = append(resp.Topics, absent)
	}
	return resp
}

// adminBroker is the broker that clients are told is the controller. Any broker takes admin
// requests, but the real controller saves a hop if clients can reach it.
func (n *Node) adminBroker(image *metadata.Image, listener string) int32 {
	if _, ok := addressOf(image, image.Controller, listener); ok {
		return image.Controller
	}
	return n.id
}

// askedTopic has a name or an ID.
type askedTopic struct {
	name *string
	id   protocol.TopicID
}

func (a askedTopic) in(image *metadata.Image) *metadata.Topic {
	if a.name == nil {
		return image.TopicByID(a.id)
	}
	return image.Topic(*a.name)
}

// distinctTopics ignores names if any topic is asked for by ID, as Kafka does.
func distinctTopics(topics []kmsg.MetadataRequestTopic) []askedTopic {
	var distinct []askedTopic
	byID := slices.ContainsFunc(topics, func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} })
	seen := make(map[any]bool, len(topics))
	for _, topic := range topics {
		asked, key := askedTopic{id: topic.TopicID}, any(topic.TopicID)
		if byID && topic.TopicID == [16]byte{} {
			continue
		}
		if !byID && topic.Topic != nil {
			asked, key = askedTopic{name: topic.Topic}, *topic.Topic
		}
		if !seen[key] {
			seen[key], distinct = true, append(distinct, asked)
		}
	}
	return distinct
}

// resolveMissing confirms that absent topics are absent, creates them if it may, and returns the
// error for any that stays so.
func (n *Node) resolveMissing(c *call, asked []askedTopic, mayCreate bool) func(askedTopic) error {
	isAbsent := func(a askedTopic) bool {
		return a.in(n.cluster.Image()) == nil && (a.name == nil || n.may(c, acl.Describe, acl.Topic(*a.name)))
	}
	finder := n.findTopics(c.ctx)
	var refusals map[string]error
	denied := map[string]bool{}
	if slices.ContainsFunc(asked, isAbsent) && finder.catchUp() && mayCreate && n.config().AutoCreateTopicsEnable {
		var names []string
		for _, a := range asked {
			switch {
			case a.name == nil || !isAbsent(a):
			case n.authorizeCreation(c, *a.name) != nil:
				denied[*a.name] = true
			case controller.ValidateTopicName(*a.name) == nil:
				names = append(names, *a.name)
			}
		}
		refusals = n.autoCreate(c, names)
	}
	return func(a askedTopic) error {
		switch {
		case a.name != nil && denied[*a.name]:
			return kerr.TopicAuthorizationFailed
		case a.name != nil && controller.ValidateTopicName(*a.name) != nil:
			return kerr.InvalidTopicException
		case finder.unsure:
			return kerr.LeaderNotAvailable
		case a.name == nil:
			return kerr.UnknownTopicID
		case refusals[*a.name] != nil:
			return refusals[*a.name]
		default:
			return kerr.UnknownTopicOrPartition
		}
	}
}

// autoCreate returns the error to show for each topic that is still absent afterwards.
func (n *Node) autoCreate(c *call, names []string) map[string]error {
	ctx, cancel := context.WithTimeout(c.ctx, autoCreateTimeout)
	defer cancel()
	refusals := map[string]error{}
	var topics []controller.NewTopic
	for _, name := range names {
		refusals[name] = kerr.LeaderNotAvailable // Clients retry this one.
		if !protocol.IsInternalTopic(name) {
			if c.usage.admitMutation(int(n.config().NumPartitions), true) == nil {
				topics = append(topics, controller.NewTopic{Name: name, Partitions: -1, ReplicationFactor: -1})
			}
		} else if _, err := n.ensureInternalTopic(ctx, name); err != nil {
			refusals[name] = kerr.InvalidReplicationFactor
		}
	}
	if len(topics) == 0 {
		return refusals
	}
	created, err := n.cluster.Controller().CreateTopics(ctx, topics, false)
	for i := 0; err == nil && i < len(created); i++ {
		c.usage.refundMutation(int(n.config().NumPartitions), created[i].Err)
		if record := n.changesBy(c); record != nil {
			record(protocol.CodeOf(created[i].Err), zap.String("topic", topics[i].Name))
		}
		if cause := created[i].Err; errors.Is(cause, kerr.InvalidTopicException) || errors.Is(cause, kerr.PolicyViolation) {
			refusals[topics[i].Name] = cause
		}
	}
	return refusals
}

// topicView describes topics to a client that can reach the given brokers.
type topicView struct {
	image      *metadata.Image
	version    int16
	brokers    []kmsg.MetadataResponseBroker
	operations func(topic string) int32 // nil unless the client asked for them
}

func (v *topicView) unreachable(id int32) bool {
	for i := range v.brokers {
		if v.brokers[i].NodeID == id {
			return false
		}
	}
	return true
}

func (v *topicView) describe(topic *metadata.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, protocol.IsInternalTopic(topic.Name)
	if v.operations != nil {
		described.AuthorizedOperations = v.operations(topic.Name)
	}
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, state := range topic.Partitions {
		p := &described.Partitions[i]
		p.Partition, p.Leader, p.LeaderEpoch, p.Replicas, p.ISR = int32(i), state.Leader, state.LeaderEpoch, state.Replicas, state.ISR
		for _, id := range state.Replicas {
			if v.unreachable(id) || slices.Contains(state.Offline, id) {
				p.OfflineReplicas = append(p.OfflineReplicas, id)
			}
		}
		if v.version == 0 && slices.ContainsFunc(p.Replicas, v.unreachable) {
			p.Replicas, p.ISR = slices.DeleteFunc(slices.Clone(p.Replicas), v.unreachable), slices.DeleteFunc(slices.Clone(p.ISR), v.unreachable)
			p.ErrorCode = kerr.ReplicaNotAvailable.Code
		}
		if v.unreachable(state.Leader) {
			p.Leader, p.ErrorCode = -1, kerr.LeaderNotAvailable.Code
			if leader := v.image.Brokers[state.Leader]; leader != nil && !leader.Fenced && v.version >= 6 {
				p.ErrorCode = kerr.ListenerNotFound.Code
			}
		}
	}
	return described
}
