package broker

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/security/acl"
)

const (
	deadLetterTopicSetting = "errors.deadletterqueue.topic.name"
	deadLetterCopySetting  = "errors.deadletterqueue.copy.record.enable"
)

// authorizeDeadLetters demands Write on a topic of whoever sends a group's dead letters there, or puts
// records into them. The broker writes the letters with its own rights, and the group's members choose the records.
func (n *Node) authorizeDeadLetters(c *call, e *edit, replace bool) error {
	if e.kind != kmsg.ConfigResourceTypeGroupConfig {
		return nil
	}
	topic, widens := "", false
	if !replace {
		topic = n.cluster.Image().GroupConfigs(e.name)[deadLetterTopicSetting]
	}
	for _, change := range e.changes {
		value := ""
		if change.Op != config.OpDelete && change.Value != nil {
			value = strings.TrimSpace(*change.Value)
		}
		switch change.Name {
		case deadLetterTopicSetting:
			topic, widens = value, true
		case deadLetterCopySetting:
			widens = widens || strings.ToLower(value) == "true"
		}
	}
	if !widens || topic == "" {
		return nil
	}
	return n.authorize(c, acl.Write, acl.Topic(topic))
}
