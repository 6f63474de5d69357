package replication

import (
	"slices"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
)

// joiningPatience is how long the high watermark waits for a follower outside the ISR that was
// keeping pace. Without the wait, a follower of a busy leader would never reach the watermark.
const joiningPatience = 250 * time.Millisecond

// leadership is a leader's knowledge of its followers in one epoch. It does no I/O.
type leadership struct {
	state      *metadata.Partition
	epochStart int64
	followers  []follower
	proposal   *proposal // at most one ISR change is outstanding
	// quietUntil spaces out proposals after one has failed.
	quietUntil time.Time
}

type follower struct {
	id          int32
	brokerEpoch int64
	start       int64
	synced      int64 // -1 until its first fetch in this epoch
	// A follower lags if it has not reached goal, the leader's end at goalSetAt, within the lag limit.
	goal      int64
	goalSetAt time.Time
	// offered is the leader's end when the follower was last answered.
	offered   int64
	joiningAt time.Time // when it was last seen keeping pace outside the ISR

	// holdsWatermark is true for every replica that the controller might elect. That includes
	// both sides of an unconfirmed change.
	holdsWatermark bool
}

// proposal is an ISR change whose fate is unknown. It ends only when the partition epoch moves.
type proposal struct {
	isr []int32
	// joiner is the process that had caught up. The next one with its ID may have an empty log.
	joiner *controller.Member
	sent   bool
}

func newLeadership(state *metadata.Partition, end int64, now time.Time) *leadership {
	l := &leadership{epochStart: end}
	l.commit(state)
	for i := range l.followers {
		l.followers[i].goal, l.followers[i].goalSetAt = end, now
	}
	return l
}

// commit adopts a state that the controller has stored.
func (l *leadership) commit(state *metadata.Partition) {
	if l.state != nil && state.PartitionEpoch == l.state.PartitionEpoch {
		return
	}
	followers := make([]follower, 0, len(state.Replicas)-1)
	for _, id := range state.Replicas {
		if id == state.Leader {
			continue
		}
		f := follower{id: id, brokerEpoch: -1, synced: -1, offered: -1}
		if known := l.follower(id); known != nil {
			f = *known
		}
		f.holdsWatermark = slices.Contains(state.ISR, id)
		followers = append(followers, f)
	}
	l.state, l.followers, l.proposal = state, followers, nil
}

func (l *leadership) follower(id int32) *follower {
	for i := range l.followers {
		if l.followers[i].id == id {
			return &l.followers[i]
		}
	}
	return nil
}

// replicated returns the offset below which every replica that counts has synced.
func (l *leadership) replicated(leaderSynced int64) int64 {
	reached := leaderSynced
	for i := range l.followers {
		if f := &l.followers[i]; f.holdsWatermark || !f.joiningAt.IsZero() {
			reached = min(reached, f.synced)
		}
	}
	return reached
}

func (l *leadership) lowWatermark(leaderStart int64, v *view) int64 {
	low := leaderStart
	for i := range l.followers {
		if broker := v.image.Brokers[l.followers[i].id]; broker != nil && !broker.Fenced {
			low = min(low, l.followers[i].start)
		}
	}
	return low
}

// eligible reports whether the controller would accept the follower into the ISR.
func (l *leadership) eligible(f *follower, v *view) bool {
	broker := v.image.Brokers[f.id]
	return broker.MayJoin(l.state) && broker.Epoch == f.brokerEpoch && !slices.Contains(l.state.Offline, f.id)
}

// considerJoining looks at a follower outside the ISR that has just reported its progress.
func (l *leadership) considerJoining(f *follower, highWatermark int64, now time.Time, v *view) {
	f.joiningAt = time.Time{}
	switch {
	case !l.eligible(f, v) || f.synced < l.epochStart:
	case f.synced >= highWatermark && l.mayPropose(now):
		l.admit(f, now)
	case f.offered >= 0 && f.synced >= f.offered:
		f.joiningAt = now
	}
}

func (l *leadership) mayPropose(now time.Time) bool {
	return l.proposal == nil && !now.Before(l.quietUntil)
}

func (l *leadership) admit(f *follower, now time.Time) {
	f.holdsWatermark, f.goal, f.goalSetAt = true, f.synced, now
	l.proposal = &proposal{isr: append(slices.Clone(l.state.ISR), f.id), joiner: &controller.Member{ID: f.id, BrokerEpoch: f.brokerEpoch}}
}

// review proposes dropping the followers that lag and admitting an idle one that has caught up.
// It reports whether anything is left to watch.
func (l *leadership) review(end int64, now time.Time, v *view) (outstanding bool) {
	var lagging []int32
	for i := range l.followers {
		f := &l.followers[i]
		if now.Sub(f.joiningAt) > joiningPatience {
			f.joiningAt = time.Time{}
		}
		switch {
		case !f.holdsWatermark:
			caughtUp := f.synced >= end && l.eligible(f, v)
			if caughtUp && l.mayPropose(now) {
				l.admit(f, now)
			}
			outstanding = outstanding || caughtUp || !f.joiningAt.IsZero()
			continue
		case f.synced >= f.goal || f.goalSetAt.IsZero():
			f.goal, f.goalSetAt = end, now
		case now.Sub(f.goalSetAt) > v.config.ReplicaLagTimeMax:
			lagging = append(lagging, f.id)
		}
		outstanding = outstanding || f.synced < end
	}
	if len(lagging) > 0 && l.mayPropose(now) {
		// They keep holding the watermark: until the change commits, they can be elected.
		l.proposal = &proposal{isr: slices.DeleteFunc(slices.Clone(l.state.ISR), func(id int32) bool {
			return slices.Contains(lagging, id)
		})}
	}
	return outstanding || l.proposal != nil
}

// members returns the proposed ISR with the broker epoch under which each member was seen.
func (l *leadership) members(v *view) []controller.Member {
	members := make([]controller.Member, len(l.proposal.isr))
	for i, id := range l.proposal.isr {
		members[i] = controller.Member{ID: id, BrokerEpoch: -1}
		if joiner := l.proposal.joiner; joiner != nil && joiner.ID == id {
			members[i] = *joiner
		} else if f := l.follower(id); f == nil {
			members[i].BrokerEpoch = l.state.LeaderBrokerEpoch
		} else if f.brokerEpoch >= 0 {
			members[i].BrokerEpoch = f.brokerEpoch
		} else if broker := v.image.Brokers[id]; broker != nil {
			members[i].BrokerEpoch = broker.Epoch
		}
	}
	return members
}
