package config

import "time"

// Group is a group's effective configuration. It is immutable.
type Group struct {
	ConsumerSessionTimeout    time.Duration `setting:"consumer.session.timeout.ms"`
	ConsumerHeartbeatInterval time.Duration `setting:"consumer.heartbeat.interval.ms"`
}
