package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// carrier commits, on a coordinator, the offsets that it is sent.
type carrier struct {
	// mu is held while a parcel is checked and committed.
	mu sync.Mutex
	// sent has, by group, each partition's offset as last received.
	sent map[string]map[protocol.PartitionID]int64
}

// shouldCarry decides whether the source's offset replaces the one here. last is what the source had
// before. Each is -1 if there is none.
//
// An offset that was moved here, by a consumer or an operator, gives way only to a newer and greater one.
func shouldCarry(source, here, last int64) bool {
	return source != here && (here < 0 || here == last || source > here && source != last)
}

func (c *carrier) receive(ctx context.Context, s *Service, parcel *offsetParcel) []carryResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	image, names := s.currentImage(), slices.Sorted(maps.Keys(parcel.Groups))
	results := make([]carryResult, len(names))
	var committing errgroup.Group
	committing.SetLimit(32)
	for i, name := range names {
		if c.sent == nil {
			c.sent = map[string]map[protocol.PartitionID]int64{}
		}
		if c.sent[name] == nil {
			c.sent[name] = map[protocol.PartitionID]int64{}
		}
		sent := c.sent[name]
		committing.Go(func() error {
			results[i] = carryGroup(ctx, s.Node, image, parcel, name, sent)
			return nil
		})
	}
	_ = committing.Wait() // Failures are in the results.
	for _, name := range names {
		if len(c.sent[name]) == 0 {
			delete(c.sent, name)
		}
	}
	return slices.DeleteFunc(results, func(r carryResult) bool { return r.Failed == nil && len(r.Kept) == 0 })
}

func carryGroup(ctx context.Context, node Node, image *metadata.Image, parcel *offsetParcel, group string, sent map[protocol.PartitionID]int64) carryResult {
	result := carryResult{Group: group}
	fail := func(err error, offsets []Offset) carryResult {
		result.Failed, result.Topics = &protocol.Error{Code: protocol.CodeOf(err), Message: err.Error()}, topicsOf(offsets)
		return result
	}
	lastSent := func(o Offset) int64 {
		if at, known := sent[protocol.PartitionID{Topic: o.TopicID, Index: o.Partition}]; known {
			return at
		}
		return -1
	}
	var news, commits []Offset
	for _, o := range parcel.Groups[group] {
		topic := image.TopicByID(o.TopicID)
		current := topic.Partition(o.Partition) != nil && topic.Mirror != nil && topic.Mirror.Version == parcel.Versions[o.Topic]
		if !current && parcel.Final {
			return fail(errors.New("the mirror was changed meanwhile"), []Offset{o})
		}
		if current && (parcel.Final || lastSent(o) != o.At) {
			news = append(news, o)
		}
	}
	if len(news) == 0 {
		return result
	}
	held, err := node.FetchOffsets(ctx, group)
	if err != nil {
		return fail(err, news)
	}
	for _, o := range news {
		here, found := held[protocol.TopicPartition{Topic: o.Topic, Index: o.Partition}]
		if !found {
			here = -1
		}
		if shouldCarry(o.At, here, lastSent(o)) {
			commits = append(commits, o)
		} else if here != o.At && parcel.Final {
			result.Kept = append(result.Kept, keptOffset{o, here})
		}
	}
	if len(commits) > 0 {
		if err := node.CommitOffsets(ctx, group, commits); err != nil {
			return fail(err, commits)
		}
	}
	for _, o := range news {
		sent[protocol.PartitionID{Topic: o.TopicID, Index: o.Partition}] = o.At
	}
	return result
}

// forget drops what is remembered of topics that are mirrors no more.
func (c *carrier) forget(s *Service) {
	c.mu.Lock()
	defer c.mu.Unlock()
	image := s.currentImage()
	for group, sent := range c.sent {
		maps.DeleteFunc(sent, func(id protocol.PartitionID, _ int64) bool {
			topic := image.TopicByID(id.Topic)
			return topic == nil || topic.Mirror == nil
		})
		if len(sent) == 0 {
			delete(c.sent, group)
		}
	}
}

func topicsOf(offsets []Offset) (topics []string) {
	for _, o := range offsets {
		topics = append(topics, o.Topic)
	}
	return slices.Compact(topics)
}
