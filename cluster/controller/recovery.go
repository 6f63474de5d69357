package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

const (
	// maxInspections bounds the logs that a broker is asked about at once.
	maxInspections = 20_000
	// restoreQuiet is how long restored partitions wait after the latest registration, because a
	// broker that joined after the backup was taken may hold their newest records.
	restoreQuiet = 3 * time.Second
)

// LogEnd is where a broker's log of a partition ends.
type LogEnd struct {
	Partition   protocol.PartitionID
	Present     bool
	LeaderEpoch int32 // of the last batch, or -1 if the log holds none
	End         int64
	Committed   int64 // the high watermark
}

// after reports whether l holds later records than other. A log that retention has emptied has no
// epoch, and is compared by its end alone.
func (l LogEnd) after(other LogEnd) bool {
	if l.Present != other.Present {
		return l.Present
	}
	if l.LeaderEpoch != other.LeaderEpoch && l.LeaderEpoch != none && other.LeaderEpoch != none {
		return l.LeaderEpoch > other.LeaderEpoch
	}
	return l.End > other.End
}

// covers reports whether l holds every committed record that other does. A later epoch does not show
// that: a deposed leader's last batches may stand where its successor committed older ones.
func (l LogEnd) covers(other LogEnd) bool {
	return l.Committed >= other.End || l.LeaderEpoch == other.LeaderEpoch && l.End >= other.End
}

// recovery is the comparing of a leaderless partition's logs. It is not stored: a new controller
// asks again.
type recovery struct {
	forced  bool    // an operator asked for an unclean election
	awaited []int32 // candidates that have not reported
	ends    map[int32]reportedEnd
}

func (m *machine) recovery(id protocol.PartitionID) *recovery {
	if m.recoveries[id] == nil {
		m.recoveries[id] = &recovery{ends: map[int32]reportedEnd{}}
	}
	return m.recoveries[id]
}

type reportedEnd struct {
	LogEnd
	brokerEpoch int64
}

// longestLog returns the candidate with the highest (epoch, end offset), the earliest on a tie, once
// all have reported. One that was not among the last to be eligible must also cover the best of those.
// It lifts p's leader epoch to the highest that any of them has seen.
func (m *machine) longestLog(id protocol.PartitionID, p *metadata.Partition, candidates []int32) (int32, bool) {
	if len(candidates) == 0 {
		if r := m.recoveries[id]; r != nil {
			r.awaited, r.forced = nil, false
		}
		return none, false
	}
	if len(candidates) == 1 && !p.Restored {
		return candidates[0], true
	}
	r := m.recovery(id)
	r.awaited = filter(candidates, func(broker int32) bool {
		end, ok := r.ends[broker]
		return !ok || end.brokerEpoch != m.draft.Brokers[broker].Epoch
	})
	if len(r.awaited) > 0 {
		return none, false
	}
	for _, broker := range candidates {
		p.LeaderEpoch = max(p.LeaderEpoch, r.ends[broker].LeaderEpoch)
	}
	if last := within(candidates, p.LastEligible); len(last) > 0 {
		kept := r.ends[r.longest(last)].LogEnd
		candidates = filter(candidates, func(broker int32) bool { return r.ends[broker].covers(kept) })
	}
	return r.longest(candidates), true
}

func (r *recovery) longest(candidates []int32) int32 {
	best := candidates[0]
	for _, broker := range candidates {
		if r.ends[broker].after(r.ends[best].LogEnd) {
			best = broker
		}
	}
	return best
}

// takeLogEnds accepts the ends that were read while the partition was leaderless, as it still is.
func (m *machine) takeLogEnds(report *logEndsReport) error {
	if _, err := m.registered(report.Member); err != nil {
		return err
	}
	for _, end := range report.Ends {
		r, p := m.recoveries[end.Partition], m.draft.Partition(end.Partition)
		if r != nil && p != nil && p.LeaderEpoch == end.ReadInEpoch {
			r.ends[report.ID] = reportedEnd{end.LogEnd, report.BrokerEpoch}
			m.update(end.Partition, nil)
		}
	}
	return nil
}

func (m *machine) recovering() []protocol.PartitionID {
	return slices.SortedFunc(maps.Keys(m.recoveries), protocol.PartitionID.Compare)
}

// reviewRecoveries looks again at the recoveries that wait for time to pass.
func (m *machine) reviewRecoveries() {
	for _, id := range m.recovering() {
		m.update(id, nil)
	}
}

// inspections returns the logs whose ends each broker should report.
func (m *machine) inspections() map[int32][]protocol.PartitionID {
	wanted := map[int32][]protocol.PartitionID{}
	for _, id := range m.recovering() {
		for _, broker := range m.recoveries[id].awaited {
			if len(wanted[broker]) < maxInspections {
				wanted[broker] = append(wanted[broker], id)
			}
		}
	}
	return wanted
}
