package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

var errRepeatedTopic = protocol.Errorf(kerr.InvalidRequest, "the request names this topic more than once")

// createTopics: v4 allows -1 for the counts, v5 reports the counts and settings, v7 the ID.
func (n *Node) createTopics(c *call, req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
	refuse := func(name string, err error) {
		entry := kmsg.NewCreateTopicsResponseTopic()
		entry.Topic, entry.ErrorCode, entry.ErrorMessage = name, protocol.CodeOf(err), protocol.MessageOf(err)
		entry.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
		resp.Topics = append(resp.Topics, entry)
	}
	var wanted []controller.NewTopic
	var charged []int
	for topic, repeated := range distinct(req.Topics, func(t *kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		if repeated {
			refuse(topic.Topic, errRepeatedTopic)
		} else if err := n.authorizeCreation(c, topic.Topic); err != nil {
			refuse(topic.Topic, err)
		} else if parsed, err := newTopic(topic); err != nil {
			refuse(topic.Topic, err)
		} else if count := n.partitionsToCreate(&parsed); c.usage.admitMutation(count, req.Version >= 6) != nil {
			refuse(topic.Topic, kerr.ThrottlingQuotaExceeded)
		} else {
			wanted, charged = append(wanted, parsed), append(charged, count)
		}
	}
	if len(wanted) == 0 {
		return resp
	}
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	results, err := n.cluster.Controller().CreateTopics(ctx, wanted, req.ValidateOnly)
	for i, topic := range wanted {
		switch {
		case err != nil:
			refuse(topic.Name, err)
		case results[i].Err != nil:
			refuse(topic.Name, results[i].Err)
			c.usage.refundMutation(charged[i], results[i].Err)
		default:
			resp.Topics = append(resp.Topics, n.createdTopic(c, topic, results[i], req.Version))
			if !req.ValidateOnly {
				n.logInert(config.ScopeTopic, topic.Name, topic.Configs)
			}
		}
	}
	return resp
}

// partitionsToCreate is what a topic counts for against controller_mutation_rate.
func (n *Node) partitionsToCreate(topic *controller.NewTopic) int {
	switch {
	case n.cluster.Image().Topic(topic.Name) != nil:
		return 0
	case len(topic.Assignments) > 0:
		return len(topic.Assignments)
	case topic.Partitions == -1:
		return int(n.config().NumPartitions)
	default:
		return int(topic.Partitions)
	}
}

func (n *Node) authorizeCreation(c *call, topic string) error {
	if n.may(c, acl.Create, acl.Cluster) {
		return nil
	}
	return n.authorize(c, acl.Create, acl.Topic(topic))
}

func newTopic(topic *kmsg.CreateTopicsRequestTopic) (controller.NewTopic, error) {
	parsed := controller.NewTopic{
		Name: topic.Topic, Partitions: topic.NumPartitions, ReplicationFactor: topic.ReplicationFactor, Configs: map[string]string{},
	}
	for _, setting := range topic.Configs {
		if setting.Value == nil {
			return parsed, protocol.Errorf(kerr.InvalidConfig, "%.200q has a null value", setting.Name)
		}
		parsed.Configs[setting.Name] = *setting.Value
	}
	for _, assignment := range topic.ReplicaAssignment {
		parsed.Assignments = append(parsed.Assignments, controller.Assignment{Index: assignment.Partition, Replicas: assignment.Replicas})
	}
	return parsed, nil
}

func (n *Node) createdTopic(c *call, asked controller.NewTopic, created controller.CreatedTopic, version int16) kmsg.CreateTopicsResponseTopic {
	entry := kmsg.NewCreateTopicsResponseTopic()
	entry.Topic, entry.TopicID, entry.NumPartitions, entry.ReplicationFactor = asked.Name, created.ID, created.Partitions, created.ReplicationFactor
	if version < 5 {
		return entry
	}
	if !n.may(c, acl.DescribeConfigs, acl.Topic(asked.Name)) {
		entry.ConfigErrorCode, entry.NumPartitions, entry.ReplicationFactor = kerr.TopicAuthorizationFailed.Code, -1, -1
		entry.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
		return entry
	}
	for _, setting := range n.config().DescribeTopic(created.Configs, int(created.ReplicationFactor), nil) {
		if value, set := asked.Configs[setting.Name]; set && !setting.Sensitive {
			setting.Value = &value // Kafka echoes the client's spelling.
		}
		entry.Configs = append(entry.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: setting.Name, Value: setting.Value, ReadOnly: setting.ReadOnly, Source: int8(setting.Source), IsSensitive: setting.Sensitive,
		})
	}
	return entry
}

// logInert names the settings that a client has just set and that do nothing.
func (n *Node) logInert(scope config.Scope, resource string, settings map[string]string) {
	if names := config.Inert(scope, settings); len(names) > 0 {
		n.log.Info(config.InertMessage, zap.String(scope.String(), resource), zap.Strings("settings", names))
	}
}
