package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// Member is one registration of a broker.
type Member struct {
	ID          int32
	BrokerEpoch int64
}

// ISRChange is a leader's proposal, made in the state that its two epochs name.
type ISRChange struct {
	Partition                   protocol.PartitionID
	LeaderEpoch, PartitionEpoch int32
	ISR                         []Member // a new member's epoch is the one it last fetched with
}

// ISRResult is the outcome of an ISRChange.
type ISRResult struct {
	Err   error
	State *metadata.Partition // current, whether or not Err is set; nil if the partition is gone
}

func (m *machine) alterISR(req *isrChanges) ([]*metadata.Partition, []*protocol.Error, error) {
	if _, err := m.registered(req.Leader); err != nil {
		return nil, nil, err
	}
	states := make([]*metadata.Partition, 0, len(req.Changes))
	errs := forEach(req.Changes, func(change ISRChange) error {
		isr, err := m.checkISR(req.Leader, change)
		if err == nil {
			m.update(change.Partition, func(p *metadata.Partition) {
				setISR(p, isr)
				p.PartitionEpoch++ // Even an unchanged ISR commits: that fences delayed proposals.
			})
		}
		states = append(states, m.draft.Partition(change.Partition))
		return err
	})
	return states, errs, nil
}

func (m *machine) checkISR(leader Member, change ISRChange) ([]int32, error) {
	p := m.draft.Partition(change.Partition)
	switch {
	case p == nil:
		return nil, kerr.UnknownTopicID
	case change.LeaderEpoch != p.LeaderEpoch:
		return nil, protocol.Errorf(kerr.FencedLeaderEpoch, "the leader epoch is %d, not %d", p.LeaderEpoch, change.LeaderEpoch)
	case leader != Member{p.Leader, p.LeaderBrokerEpoch}:
		return nil, protocol.Errorf(kerr.InvalidRequest, "broker %d is not the leader", leader.ID)
	case change.PartitionEpoch != p.PartitionEpoch:
		return nil, protocol.Errorf(kerr.InvalidUpdateVersion, "the partition epoch is %d, not %d", p.PartitionEpoch, change.PartitionEpoch)
	}
	isr := make([]int32, 0, len(change.ISR))
	for _, member := range change.ISR {
		if !slices.Contains(p.Replicas, member.ID) || slices.Contains(isr, member.ID) {
			return nil, protocol.Errorf(kerr.InvalidRequest, "broker %d is not a replica, or is listed twice", member.ID)
		}
		isr = append(isr, member.ID)
		if slices.Contains(p.ISR, member.ID) {
			continue
		}
		if broker := m.draft.Brokers[member.ID]; !broker.MayJoin(p) || slices.Contains(p.Offline, member.ID) || broker.Epoch != member.BrokerEpoch {
			return nil, protocol.Errorf(kerr.IneligibleReplica, "broker %d is unavailable or slow, or has restarted since it fetched", member.ID)
		}
	}
	if !slices.Contains(isr, leader.ID) {
		return nil, protocol.Errorf(kerr.InvalidRequest, "the ISR lacks its leader")
	}
	return isr, nil
}
