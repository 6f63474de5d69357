package coordinator

import (
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage/producers"
)

// Observer returns what must watch the internal topic's partitions for the runtime to follow their leadership.
func (r *Runtime[M]) Observer() replication.Observer { return observer[M]{r} }

type observer[M Machine] struct{ runtime *Runtime[M] }

func (o observer[M]) Lead(p *replication.Partition, epoch int32) {
	o.runtime.Lead(p.Index(), epoch, ledPartition{p, epoch})
}

func (o observer[M]) Resign(p *replication.Partition) { o.runtime.Resign(p.Index()) }

func (o observer[M]) HighWatermarkMoved(p *replication.Partition, _ int64) {
	o.runtime.HighWatermarkMoved(p.Index())
}

// ledPartition implements Log for one leader epoch of a replicated partition.
type ledPartition struct {
	partition *replication.Partition
	epoch     int32
}

func (l ledPartition) Bounds() (start, end int64) {
	offsets := l.partition.Log().Offsets()
	return offsets.Start, offsets.End
}

// Committed checks the epoch after reading: a later epoch's watermark may cover other records.
func (l ledPartition) Committed() (int64, error) {
	highWatermark := l.partition.Log().Offsets().HighWatermark
	return highWatermark, l.partition.CheckLeader(l.epoch)
}

func (l ledPartition) Scan(from, upto int64, each func(protocol.Batch) error) error {
	return l.partition.Log().Scan(from, upto, each)
}

func (l ledPartition) Append(batch protocol.Batch, origin producers.Origin, guard producers.Guard) (int64, error) {
	appended, err := l.partition.Append(batch, replication.AppendOptions{Origin: origin, Guard: guard, AllReplicas: true, LeaderEpoch: l.epoch})
	return appended.End, err
}

func (l ledPartition) MaxBatchBytes() int { return l.partition.Config().MaxMessageBytes }
