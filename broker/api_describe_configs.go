package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// maxDescribedSettings bounds a reply, since a few bytes of request ask for hundreds of settings. It allows 27,000 topics.
const maxDescribedSettings = 1_000_000

// describeConfigs: v1 adds sources and synonyms, v3 types and documentation.
func (n *Node) describeConfigs(c *call, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
	// Catching up shows a change that was made through another node. If it fails, the last known settings are still served.
	finder := n.findTopics(c.ctx)
	current := finder.catchUp()
	described := 0
	for _, r := range req.Resources {
		var settings []config.Entry
		var err error
		if described < maxDescribedSettings {
			settings, err = n.describeResource(c, resource{r.ResourceType, r.ResourceName}, r.ConfigNames, current)
		} else {
			err = protocol.Errorf(kerr.InvalidRequest, "the reply is full; describe fewer resources or settings at a time")
		}
		described += len(settings)
		entry := kmsg.DescribeConfigsResponseResource{
			ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err), ResourceType: r.ResourceType, ResourceName: r.ResourceName,
			Configs: make([]kmsg.DescribeConfigsResponseResourceConfig, len(settings)),
		}
		for i := range settings {
			entry.Configs[i] = describedSetting(&settings[i], req)
		}
		resp.Resources = append(resp.Resources, entry)
	}
	return resp
}

func (n *Node) describeResource(c *call, r resource, names []string, imageIsCurrent bool) ([]config.Entry, error) {
	if err := n.authorize(c, acl.DescribeConfigs, r.guardedBy()); err != nil {
		return nil, err
	}
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return n.describeTopicSettings(r.name, names, imageIsCurrent)
	}
	if err := n.checkResource(r); err != nil {
		return nil, err
	}
	switch {
	case r.kind == kmsg.ConfigResourceTypeGroupConfig:
		return n.config().DescribeGroup(n.cluster.Image().GroupConfigs(r.name), names), nil
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name == "":
		return n.config().DescribeClusterWide(names), nil
	case r.kind == kmsg.ConfigResourceTypeBroker:
		return n.config().Describe(names), nil
	case len(names) == 0 || slices.Contains(names, rootLogger):
		return []config.Entry{n.describeLogLevel()}, nil
	default:
		return nil, nil
	}
}

func (n *Node) describeTopicSettings(name string, names []string, imageIsCurrent bool) ([]config.Entry, error) {
	if topic := n.cluster.Image().Topic(name); topic != nil {
		first := topic.Partitions[0]
		return n.config().DescribeTopic(topic.Configs, len(first.Replicas)-len(first.Adding), names), nil
	}
	if err := controller.ValidateTopicName(name); err != nil {
		return nil, err
	}
	if !imageIsCurrent {
		return nil, protocol.Errorf(kerr.RequestTimedOut, "this node cannot confirm whether topic %q exists", name)
	}
	return nil, protocol.Errorf(kerr.UnknownTopicOrPartition, "there is no topic %q", name)
}

func describedSetting(setting *config.Entry, req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	entry := kmsg.DescribeConfigsResponseResourceConfig{
		Name: setting.Name, Value: setting.Value, Source: setting.Source, ConfigType: setting.Type,
		ReadOnly: setting.ReadOnly, IsSensitive: setting.Sensitive,
	}
	if req.IncludeDocumentation {
		entry.Documentation = &setting.Doc
	}
	if req.IncludeSynonyms {
		for _, synonym := range setting.Synonyms {
			entry.ConfigSynonyms = append(entry.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: synonym.Name, Value: synonym.Value, Source: synonym.Source})
		}
	}
	return entry
}
