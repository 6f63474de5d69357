package share

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	groups "github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
)

const (
	// checkInterval is how long an idle queue goes without asking whether its state was reset or deleted.
	checkInterval = 30 * time.Second
	// One exchange with the coordinator takes no more queues once it has this many, or this many runs.
	exchangeQueues = 1000
	exchangeRuns   = 50_000
)

var (
	errRetired = protocol.Errorf(kerr.NotLeaderForPartition, "the share partition is no longer in use here")
	errFenced  = protocol.Errorf(kerr.NotLeaderForPartition, "the share partition was reset, or another leader has claimed it")
)

// lane carries one kind of request to a group's coordinator, one at a time. Whatever gathers meanwhile goes together.
type lane struct {
	queues  []*queue
	busy    bool
	resting bool // the last one failed, so the next waits for a tick
}

func (g *group) list(q *queue) {
	switch {
	case q.listed:
	case q.claimed:
		g.writes.queues = append(g.writes.queues, q)
	default:
		g.claims.queues = append(g.claims.queues, q)
	}
	q.listed = true
}

// take returns the queues for the next request, if one is due.
func (l *lane) take() (taken []*queue) {
	if l.busy || l.resting {
		return nil
	}
	runs, seen := 0, 0
	for ; seen < len(l.queues) && len(taken) < exchangeQueues && runs < exchangeRuns; seen++ {
		if q := l.queues[seen]; q.ended == nil {
			taken, runs, q.listed = append(taken, q), runs+len(q.runs), !q.claimed
		}
	}
	l.queues, l.busy = slices.Delete(l.queues, 0, seen), len(taken) > 0
	return taken
}

// check asks the coordinator whether the claim stands, without writing.
func (q *queue) check(now time.Time) {
	if q.claimed {
		q.checkedAt = now
		q.group.list(q)
	}
}

func (g *group) sendClaims() {
	queues := g.claims.take()
	if queues == nil {
		return
	}
	req := &kmsg.ReadShareGroupStateRequest{GroupID: g.id}
	for _, q := range queues {
		bounds, _ := q.bounds() // If that ends the queue, the epoch is -1 and the claim is refused.
		req.Topics = append(req.Topics, kmsg.ReadShareGroupStateRequestTopic{
			TopicID: q.id.Topic, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{Partition: q.id.Index, LeaderEpoch: bounds.LeaderEpoch}},
		})
	}
	g.errands = append(g.errands, func() {
		g.manager.options.Outside.Claim(req, func(resp *kmsg.ReadShareGroupStateResponse, err error) {
			g.finish(&g.claims, queues, err, func(i int, q *queue) error {
				if q.listed = false; len(resp.Topics) != len(queues) || len(resp.Topics[i].Partitions) != 1 {
					return kerr.CoordinatorNotAvailable
				}
				return q.load(&resp.Topics[i].Partitions[0])
			})
		})
	})
}

func (g *group) sendWrites() {
	queues := g.writes.take()
	if queues == nil {
		return
	}
	req := &kmsg.WriteShareGroupStateRequest{GroupID: g.id, Topics: make([]kmsg.WriteShareGroupStateRequestTopic, len(queues))}
	req.UnknownTags.Set(groups.SequenceTag, binary.BigEndian.AppendUint64(nil, g.manager.sequence.Add(1)))
	for i, q := range queues {
		q.sending = q.version
		req.Topics[i] = kmsg.WriteShareGroupStateRequestTopic{TopicID: q.id.Topic, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{q.snapshot()}}
	}
	g.errands = append(g.errands, func() {
		g.manager.options.Outside.Write(req, func(resp *kmsg.WriteShareGroupStateResponse, err error) {
			g.finish(&g.writes, queues, err, func(i int, q *queue) error {
				if len(resp.Topics) != len(queues) || len(resp.Topics[i].Partitions) != 1 {
					return kerr.CoordinatorNotAvailable
				}
				err := kerr.ErrorForCode(resp.Topics[i].Partitions[0].ErrorCode)
				if err == nil {
					q.stored = q.sending
				}
				return err
			})
		})
	})
}

// finish handles the end of an exchange. apply takes in one queue's answer.
func (g *group) finish(l *lane, queues []*queue, failure error, apply func(int, *queue) error) {
	now := g.manager.options.Now()
	g.mu.Lock()
	defer g.unlock()
	l.busy = false
	for i, q := range queues {
		if q.ended != nil {
			continue
		}
		err := failure
		if err == nil {
			err = apply(i, q)
		}
		switch q.unreachable = err != nil; {
		case err == nil:
			g.warnAt = time.Time{}
			for _, r := range q.awaiting {
				r.raise()
			}
			q.bury(now)
		case errors.Is(err, kerr.FencedStateEpoch):
			q.stop(errFenced)
		case errors.Is(err, kerr.FencedLeaderEpoch):
			q.stop(kerr.NotLeaderForPartition)
		case errors.Is(err, kerr.InvalidRequest):
			q.stop(protocol.Errorf(kerr.UnknownServerError, "no member of the share group has been assigned this partition"))
		default:
			g.warnOfOutage(err, now)
			q.listed, l.resting = q.listed && q.claimed, true
			g.list(q)
			q.bounds()
		}
		q.retireIfIdle()
	}
}

// warnOfOutage keeps quiet for as long as a change of coordinator may take.
func (g *group) warnOfOutage(cause error, now time.Time) {
	if g.warnAt.IsZero() {
		g.warnAt = now.Add(10 * time.Second)
	} else if now.After(g.warnAt) {
		g.warnAt = now.Add(time.Minute)
		g.manager.options.Logger.Warn("a share group gets no records while its coordinator cannot store its progress", zap.String("group", g.id), zap.Error(cause))
	}
}

// snapshot returns the window as it is stored. Locks are left out: they end with the leader that granted them.
func (q *queue) snapshot() kmsg.WriteShareGroupStateRequestTopicPartition {
	p := kmsg.WriteShareGroupStateRequestTopicPartition{Partition: q.id.Index, StateEpoch: q.stateEpoch, StartOffset: q.start}
	if q.stored == q.version {
		p.StartOffset = groups.Unchanged
		return p
	}
	p.StateBatches = make([]kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch, len(q.runs))
	for i := range q.runs {
		r, out := &q.runs[i], &p.StateBatches[i]
		out.FirstOffset, out.LastOffset, out.DeliveryState, out.DeliveryCount = r.first, r.next-1, storedStates[r.state], r.count
		if r.state == reserved {
			out.DeliveryCount++
		}
	}
	return p
}

var storedStates = [...]int8{
	available: groups.Deliverable, reserved: groups.Deliverable, acquired: groups.Deliverable,
	rejected: groups.Rejected, exhausted: groups.Exhausted, settled: groups.Settled,
}

// load fills the window. A delivery that was cut short by a change of leader counts, but is never a record's last.
func (q *queue) load(p *kmsg.ReadShareGroupStateResponseTopicPartition) error {
	if p.ErrorCode != 0 {
		return kerr.ErrorForCode(p.ErrorCode)
	}
	q.claimed, q.stateEpoch, q.start, q.end = true, p.StateEpoch, p.StartOffset, p.StartOffset
	for _, b := range p.StateBatches {
		s := status{state: state(max(slices.Index(storedStates[:], b.DeliveryState), 0)), count: b.DeliveryCount}
		if s.state == available {
			s.count = min(s.count, int16(q.group.settings().ShareDeliveryCountLimit-1))
			s.unitFirst, s.unitSize = b.FirstOffset, int32(min(b.LastOffset+1-b.FirstOffset, maxAdmitted))
		}
		q.extend(b.LastOffset+1, s)
	}
	q.wakeAll()
	return nil
}
