package balancer

import (
	"maps"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// smoothing is over about how many reports traffic is averaged, so that a burst moves nothing.
const smoothing = 10

// Report is what a broker tells the controller once an interval.
type Report struct {
	Broker                int32
	TotalBytes, FreeBytes int64           // of its disks; free is what records may still take
	Led                   []PartitionLoad `json:",omitzero"`
}

// PartitionLoad describes a partition that the broker leads. Written and Served count the bytes from
// producers and to consumers since some time before the leader epoch.
type PartitionLoad struct {
	Partition              protocol.PartitionID
	LeaderEpoch            int32
	Bytes, Written, Served int64
}

type loads struct {
	disks  map[int32]disk
	topics map[protocol.TopicID][]history // by partition
}

type disk struct {
	total, free int64
	reports     int
}

// history outlives changes of leader, which would otherwise make a partition look idle.
type history struct {
	last            PartitionLoad
	at              time.Time
	samples         int
	written, served float64 // bytes a second
}

func newLoads() loads {
	return loads{disks: map[int32]disk{}, topics: map[protocol.TopicID][]history{}}
}

// Observe takes a broker's report.
func (l *loads) Observe(report *Report, image *metadata.Image, now time.Time) {
	l.disks[report.Broker] = disk{report.TotalBytes, report.FreeBytes, l.disks[report.Broker].reports + 1}
	for _, load := range report.Led {
		id := load.Partition
		if image.Partition(id) == nil {
			continue
		}
		if known := l.topics[id.Topic]; int(id.Index) >= len(known) {
			l.topics[id.Topic] = append(known, make([]history, len(image.TopicByID(id.Topic).Partitions)-len(known))...)
		}
		h := &l.topics[id.Topic][id.Index]
		switch {
		case h.at.IsZero():
		case load.LeaderEpoch < h.last.LeaderEpoch:
			continue
		case load.LeaderEpoch == h.last.LeaderEpoch && now.After(h.at):
			h.samples = min(h.samples+1, smoothing)
			seconds, weight := now.Sub(h.at).Seconds(), 1/float64(h.samples)
			h.written += weight * (float64(max(load.Written-h.last.Written, 0))/seconds - h.written)
			h.served += weight * (float64(max(load.Served-h.last.Served, 0))/seconds - h.served)
		}
		h.last, h.at = load, now
	}
}

// hasHeard is true once there are reports enough to tell traffic by. A release that has no balancer sends none.
func (l *loads) hasHeard(broker int32) bool { return l.disks[broker].reports >= 3 }

func (l *loads) forgetDeleted(image *metadata.Image) {
	maps.DeleteFunc(l.topics, func(id protocol.TopicID, _ []history) bool { return image.TopicByID(id) == nil })
}
