package group

import (
	"errors"

	"go.uber.org/zap"

	"github.com/weirmq/weir/coordinator"
)

func (s *Shard) startSweeping() {
	var timer *coordinator.Timer
	finish := func(err error) {
		if err != nil {
			s.host.Logger().Warn("could not remove old offsets; the next sweep will try again", zap.Error(err))
		}
		timer.Reset(s.config().OffsetsRetentionCheckInterval)
	}
	timer = s.host.NewTimer(func() { finish(errors.Join(s.purgeDeletedTopics(), s.expire())) })
	finish(s.purgeDeletedTopics())
}

// expire removes the offsets that have outlived their retention, then the groups left with nothing.
func (s *Shard) expire() error {
	now, retention := s.host.Now().UnixMilli(), s.config().OffsetsRetention.Milliseconds()
	for _, g := range s.sortedGroups() {
		if c := g.classic; c != nil && (len(c.issued) > 0 || c.state != empty && c.state != stable) {
			continue // who will read what is not settled
		}
		subscribed, emptiedMs := g.subscriptions(), g.emptiedMs()
		expired := g.selectOffsets(func(topic string, offset *storedOffset) bool {
			due := now-max(offset.committedMs, emptiedMs) >= retention
			if offset.expiresMs >= 0 {
				due = now >= offset.expiresMs
			}
			return due && !subscribed(topic) && !g.hasPending(topic, offset.partition)
		})
		err := s.eraseOffsets(g, expired)
		if err == nil && g.isEmpty() && !g.hasOffsets() {
			err = s.deleteGroup(g)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// emptiedMs returns when the last member left, or -1.
func (g *group) emptiedMs() int64 {
	switch {
	case g.isEmpty() && g.consumer != nil:
		return g.consumer.changedMs
	case g.isEmpty() && g.classic != nil:
		return g.classic.stateSinceMs
	}
	return -1
}
