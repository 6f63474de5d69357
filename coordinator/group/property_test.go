package group

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator/coordinatortest"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// compact keeps only each key's last record, and no tombstone, as a cleaner does in the end.
func (s *scenario) compact() {
	_, end := s.Log.Bounds()
	last := map[string]int64{}
	s.want(s.Log.Scan(0, end, func(batch protocol.Batch) error {
		return batch.EachRecord(func(r protocol.Record) error { last[string(r.Key)] = r.Offset; return nil })
	}), nil)
	compacted := coordinatortest.NewLog()
	s.want(s.Log.Scan(0, end, func(batch protocol.Batch) error {
		kept, err := batch.Filter(func(r protocol.Record) bool { return last[string(r.Key)] == r.Offset && r.Value != nil }, -1)
		if err == nil {
			_, err = compacted.Append(bytes.Clone(kept), producers.FromCoordinator, 0)
		}
		return err
	}), nil)
	s.Log = compacted
}

// churn has members join, leave, crash and miss replies, amid failed writes and changes of coordinator.
func churn(s *scenario, random *rand.Rand) []*consumerClient {
	clients := make([]*consumerClient, 5)
	restart := func(i int) {
		clients[i] = s.consumer(fmt.Sprint("m", i, "-", random.IntN(2)))
		if i%2 == 0 {
			clients[i].req.InstanceID = new(fmt.Sprint("instance", i))
		}
		clients[i].req.SubscribedTopicNames = [][]string{{"t"}, {"u"}, {"t", "u"}}[random.IntN(3)]
	}
	for i := range clients {
		restart(i)
	}
	for range 150 {
		i := random.IntN(len(clients))
		switch c, choice := clients[i], random.IntN(20); choice {
		case 0:
			if c.epoch, c.owned = leaveEpoch, nil; c.req.InstanceID != nil {
				c.epoch = staticLeaveEpoch
			}
			c.send()
			restart(i)
		case 1:
			restart(i)
		case 2:
			s.setTopic("u", 1+len(s.image.Topic("u").Partitions))
		case 3:
			before := s.durableState()
			s.compact()
			s.Reload()
			s.want(s.durableState(), before)
		case 4:
			s.Log.AppendErr = kerr.NotEnoughReplicas
			before := s.durableState()
			c.send()
			s.want(s.durableState(), before)
			s.Log.AppendErr = nil
		case 5:
			c.send()
		default:
			c.carryOn()
		}
		ownedPartitions(s, clients)
	}
	return clients
}

func (c *consumerClient) carryOn() {
	if resp := c.send(); resp.ErrorCode == 0 {
		c.obey(resp)
	} else {
		c.epoch, c.owned = joinEpoch, nil
	}
}

// ownedPartitions fails if two clients think that they own the same partition.
func ownedPartitions(s *scenario, clients []*consumerClient) int {
	var all []slot
	for _, c := range clients {
		all = append(all, c.owned...)
	}
	claimed := len(all)
	s.want(len(newPartitionSet(all)), claimed)
	return claimed
}

func TestChurnNeverDoublesAnOwnerAndEndsWithEverythingOwned(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newScenario(t)
			s.setTopic("u", 3)
			clients := churn(s, rand.New(rand.NewPCG(seed, 0)))
			for range 20 { // long enough for the members that crashed to expire
				for _, c := range clients {
					c.carryOn()
					ownedPartitions(s, clients)
				}
				s.Advance(5 * time.Second)
			}
			want := 0
			for _, topic := range []string{"t", "u"} {
				if slices.ContainsFunc(clients, func(c *consumerClient) bool { return slices.Contains(c.req.SubscribedTopicNames, topic) }) {
					want += len(s.image.Topic(topic).Partitions)
				}
			}
			s.want([]any{s.listing(), ownedPartitions(s, clients)}, []any{"consumer Stable", want})
			s.Advance(consumerSession)
			s.wantCode(s.deleteGroup(), nil)
			s.want(s.c.memory.Load(), 0)
		})
	}
}
