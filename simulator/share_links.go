package simulator

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/protocol"
)

// shareLinks implements share.Outside.
type shareLinks struct{ *process }

func (p *process) startShares() {
	p.shares = share.New(share.Options{Logger: p.logger(), Now: p.clock, Image: func() *metadata.Image { return p.image }, Replicas: p.replicas, Outside: shareLinks{p}})
	p.every(share.TickInterval, func(*task) { p.shares.Tick(p.clock()) })
}

func (l shareLinks) Claim(req *kmsg.ReadShareGroupStateRequest, done func(*kmsg.ReadShareGroupStateResponse, error)) {
	disrupt := func() {
		for _, topic := range req.Topics {
			if h := l.queue.histories[l.partitionByID(topic.TopicID, topic.Partitions[0].Partition)]; h != nil {
				h.Disrupted()
			}
		}
	}
	askGroupCoordinator(l.process, func(c *group.Coordinator, reply func(*kmsg.ReadShareGroupStateResponse)) {
		disrupt()
		c.ClaimProgress(req, reply)
	}, func(resp *kmsg.ReadShareGroupStateResponse, err error) {
		disrupt()
		done(resp, err)
	})
}

func (l shareLinks) Write(req *kmsg.WriteShareGroupStateRequest, done func(*kmsg.WriteShareGroupStateResponse, error)) {
	askGroupCoordinator(l.process, func(c *group.Coordinator, reply func(*kmsg.WriteShareGroupStateResponse)) {
		c.WriteProgress(req, func(resp *kmsg.WriteShareGroupStateResponse) {
			if resp.Topics[0].Partitions[0].ErrorCode == kerr.FencedStateEpoch.Code {
				l.counts["write of a former share leader refused"]++
			}
			reply(resp)
		})
	}, done)
}

func askGroupCoordinator[R any](p *process, ask func(*group.Coordinator, func(R)), done func(R, error)) {
	p.spawn(func(t *task) {
		done(call(t, p.leaderOf(p.partitionNamed(protocol.OffsetsTopic, 0)), requestTimeout, func(t *task, other *process) (R, error) {
			return result(t, func(answer func(R, error)) { ask(other.groups, func(resp R) { answer(resp, nil) }) })
		}))
	})
}

// Bury stands in for a topic that takes the letters, though its answer may be lost.
func (l shareLinks) Bury(letters *share.Letters, done func(error)) {
	l.spawn(func(t *task) {
		batch, err := letters.Batch(pick(l.simulation, 7000, 1<<20))
		t.backOff()
		if h := l.queue.histories[l.partitionNamed(letters.Source.Topic, letters.Source.Index)]; h != nil && batch != nil {
			t.fail(batch.EachRecord(func(letter protocol.Record) error {
				offset, delivered := l.queue.offsets[string(nameOf(letter.Value))]
				if !delivered {
					return fmt.Errorf("a dead letter of %s holds %.24q, which was never delivered", letters.Source, letter.Value)
				}
				l.counts["dead letter"]++
				h.Buried(offset)
				return nil
			}))
		}
		if l.faulty && l.chance(0.1) {
			err = errors.Join(err, errTimedOut)
		}
		done(err)
	})
}
