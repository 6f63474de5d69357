package inspect

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
)

// Setting is one setting of a topic or broker.
type Setting struct {
	Name      string  `json:"name"`
	Value     *string `json:"value"` // nil if unset or sensitive
	Source    string  `json:"source"`
	Default   bool    `json:"default"`
	Sensitive bool    `json:"sensitive"`
}

var sources = map[kmsg.ConfigSource]string{
	kmsg.ConfigSourceDynamicTopicConfig:         "topic",
	kmsg.ConfigSourceDynamicBrokerConfig:        "broker",
	kmsg.ConfigSourceDynamicDefaultBrokerConfig: "cluster",
	kmsg.ConfigSourceStaticBrokerConfig:         "file",
	kmsg.ConfigSourceDefaultConfig:              "default",
}

// TopicSettings returns every setting of a topic.
func TopicSettings(ctx context.Context, cl *kgo.Client, topic string) ([]Setting, error) {
	described, err := settingsOf(kadm.FirstE(kadm.NewClient(cl).DescribeTopicConfigs(ctx, topic)))
	return described, client.TopicError(topic, err)
}

// BrokerSettings returns every setting of a broker.
func BrokerSettings(ctx context.Context, cl *kgo.Client, id int32) ([]Setting, error) {
	return settingsOf(kadm.FirstE(kadm.NewClient(cl).DescribeBrokerConfigs(ctx, id)))
}

func settingsOf(resource kadm.ResourceConfig, err error) ([]Setting, error) {
	if err = cmp.Or(err, client.WithMessage(resource.Err, resource.ErrMessage)); err != nil {
		return nil, err
	}
	settings := make([]Setting, len(resource.Configs))
	for i, c := range resource.Configs {
		settings[i] = Setting{
			Name: c.Key, Value: c.Value, Source: cmp.Or(sources[c.Source], c.Source.String()),
			Default: c.Source == kmsg.ConfigSourceDefaultConfig, Sensitive: c.Sensitive,
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, nil
}

// NumericSetting returns a setting's value for each of the topics whose settings the caller may read.
func NumericSetting(ctx context.Context, cl *kgo.Client, name string, topics ...string) (map[string]int, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		req.Resources = append(req.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	values := map[string]int{}
	for _, resource := range resp.Resources {
		for _, c := range resource.Configs {
			if c.Name != name || c.Value == nil {
				continue
			}
			if values[resource.ResourceName], err = strconv.Atoi(*c.Value); err != nil {
				return nil, client.TopicError(resource.ResourceName, err)
			}
		}
	}
	return values, nil
}
