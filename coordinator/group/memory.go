package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

// Estimates of the memory that each thing holds, apart from its strings and metadata.
const (
	groupBytes     = 512
	memberBytes    = 512
	topicBytes     = 96
	offsetBytes    = 96
	nameBytes      = 64
	partitionBytes = 64
)

func (s *Shard) charge(bytes int) {
	s.memory += int64(bytes)
	if s.started && bytes != 0 { // most commits change nothing, and every core would contend for the total
		s.owner.memory.Add(int64(bytes))
	}
}

// recharge brings the amount charged for one thing up to its present size.
func (s *Shard) recharge(charged *int, size int) {
	s.charge(size - *charged)
	*charged = size
}

// admitChange is admit for a member that is already in a group. A consumer's metadata varies with what it
// owns, and refusing that would break up a working group, so members share a further quarter of the limit.
func (s *Shard) admitChange(growth int, refusal *kerr.Error) error {
	limit := s.config().GroupCoordinatorMaxBytes
	if s.owner.memory.Load()+int64(growth)-limit <= limit/4 {
		return nil
	}
	return s.admit(growth, refusal)
}

// admit refuses growth past the node's limit. Whatever does not grow the state is always admitted, so
// groups keep committing.
func (s *Shard) admit(growth int, refusal *kerr.Error) error {
	limit := s.config().GroupCoordinatorMaxBytes
	if growth <= 0 || int64(growth) <= limit-s.owner.memory.Load() {
		return nil
	}
	if now := s.host.Now(); now.Sub(s.warnedFullAt) >= time.Minute {
		s.warnedFullAt = now
		s.host.Logger().Warn("refusing new members and offsets: delete unused groups or raise group.coordinator.max.bytes", zap.Int64("limit", limit))
	}
	return protocol.Errorf(refusal, "the groups on this broker have reached group.coordinator.max.bytes (%d)", limit)
}
