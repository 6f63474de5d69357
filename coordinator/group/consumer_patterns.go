package group

import (
	"slices"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/security/acl"
)

// pattern is a regular expression that members subscribe to, with the topics it matched at a topics version.
type pattern struct {
	users   int
	version uint64
	topics  []string

	// A pattern matches only what its sponsor may describe. That is one of its users, as in Kafka:
	// following each in turn would rebalance without end if their rights differed. It is not stored.
	sponsor        *consumerMember
	visible        acl.View
	visibleVersion uint64
}

// sponsorPattern notes the rights of a member that has just been heard from.
func (c *consumerGroup) sponsorPattern(m *consumerMember, visible acl.View) {
	p := c.patterns[m.regex]
	if p == nil || !c.shard.config().HasAuthorizer() {
		return
	}
	if s := p.sponsor; s != nil && s != m && c.members[s.id] == s && s.regex == m.regex {
		visible = p.visible
	} else if p.sponsor = m; s == nil {
		p.version, c.checkedVersion = 0, 0
	}
	if version := visible.Version(); visible != p.visible || version != p.visibleVersion {
		p.visible, p.visibleVersion, p.version, c.checkedVersion = visible, version, 0, 0
	}
}

func (c *consumerGroup) matches(expression string) []string {
	p, catalog := c.patterns[expression], c.shard.catalog()
	if p == nil {
		return nil
	}
	if p.version == catalog.topicsVersion {
		return p.topics
	}
	p.version, p.topics = catalog.topicsVersion, nil
	visible := p.visible.Includes
	if p.sponsor == nil && c.shard.config().HasAuthorizer() {
		visible = c.targetedBy(expression) // The group has just loaded, and keeps what it had.
	}
	if compiled, err := coordinator.CompilePattern(expression); err == nil { // it was checked on arrival
		for topic := range catalog.Topics() {
			if compiled.Matches(topic.Name) && visible(topic.Name) {
				p.topics = append(p.topics, topic.Name)
			}
		}
	}
	return p.topics
}

// targetedBy returns a test of whether a topic is in the target of a member that uses the expression.
func (c *consumerGroup) targetedBy(expression string) func(topic string) bool {
	targeted, catalog := map[string]bool{}, c.shard.catalog()
	for _, m := range c.members {
		if m.regex != expression {
			continue
		}
		for id := range m.target.byTopic() {
			if topic := catalog.TopicByID(id); topic != nil && !slices.Contains(m.topics, topic.Name) {
				targeted[topic.Name] = true
			}
		}
	}
	return func(topic string) bool { return targeted[topic] }
}
