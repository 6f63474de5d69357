package config

import "time"

// Group is a group's effective configuration. It is immutable.
type Group struct {
	ConsumerSessionTimeout    time.Duration `setting:"consumer.session.timeout.ms"`
	ConsumerHeartbeatInterval time.Duration `setting:"consumer.heartbeat.interval.ms"`
}

// Group returns the effective configuration of a group.
func (b *Broker) Group(overrides map[string]string) *Group {
	if len(overrides) == 0 {
		return b.group
	}
	g := b.groupView(overrides).group()
	// The broker's limits may have narrowed since the overrides were accepted.
	g.ConsumerSessionTimeout = min(max(g.ConsumerSessionTimeout, b.GroupConsumerMinSessionTimeout), b.GroupConsumerMaxSessionTimeout)
	g.ConsumerHeartbeatInterval = min(max(g.ConsumerHeartbeatInterval, b.GroupConsumerMinHeartbeatInterval), b.GroupConsumerMaxHeartbeatInterval)
	return g
}

func (b *Broker) groupView(overrides map[string]string) view {
	return view{values: b.values, scope: ScopeGroup, overrides: overrides}
}

func (v view) group() *Group {
	g := new(Group)
	v.fill(g)
	return g
}
