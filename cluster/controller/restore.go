package controller

import (
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// The margins cover what was issued after a backup, even if the clock is wrong.
const (
	restoredIDMargin    = 1 << 32
	restoredEpochMargin = 1 << 16
)

// Restore returns the image to start from when all metadata newer than backup is lost.
//
// Epochs and producer IDs rise above any issued since. They follow the clock, so that restoring one
// backup twice does not repeat them. Every broker is fenced and no replica counts as in sync, so
// each partition's leader is found by comparing logs once the brokers are back.
func Restore(backup *metadata.Image, now time.Time) *metadata.Image {
	d := backup.Edit()
	d.Revision = 0
	d.SetElection(metadata.Election{Node: none})
	d.EpochBase = max(backup.EpochBase+backup.Revision, now.UnixMicro()) + restoredIDMargin
	d.NextProducerID = max(backup.NextProducerID, now.UnixMicro()) + restoredIDMargin
	for id, old := range backup.Brokers {
		broker := *old
		broker.Fenced, broker.Incarnation = true, protocol.UUID{}
		d.SetBroker(id, &broker)
	}
	ageSeconds := int32(min(max(now.UnixMilli()-backup.FoundedMs, 0)/1000, 1<<30))
	for topic := range backup.Topics() {
		if topic.Mirror != nil {
			d.SetTopic(withMirrorInDoubt(*topic))
		}
		for i, old := range topic.Partitions {
			p := *old
			p.Leader, p.LeaderBrokerEpoch, p.Restored = none, none, true
			p.ISR, p.ELR, p.LastEligible, p.Offline = nil, nil, nil, nil
			p.LeaderEpoch = max(p.LeaderEpoch, ageSeconds) + restoredEpochMargin
			p.PartitionEpoch = max(p.PartitionEpoch, ageSeconds) + restoredEpochMargin
			d.SetPartition(protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, &p)
		}
	}
	return d.Done()
}
