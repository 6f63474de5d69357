package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// Offset is a group's place in a partition. It has no leader epoch: the source's mean nothing here.
type Offset struct {
	Topic     string
	TopicID   protocol.TopicID
	Partition int32
	At        int64
	Metadata  string `json:",omitempty"`
}

// offsetParcel takes offsets to their groups' coordinator.
type offsetParcel struct {
	// Versions has, by topic, that of the mirror when the offsets were read. A parcel that was held
	// up can so not overwrite what a promotion has carried since.
	Versions map[string]int64
	Groups   map[string][]Offset
	Final    bool
}

// carryResult tells of a group whose offsets here are not those that were sent.
type carryResult struct {
	Group  string
	Failed *protocol.Error `json:",omitempty"`
	Topics []string        `json:",omitempty"` // those that the failure concerns
	Kept   []keptOffset    `json:",omitempty"`
}

// keptOffset is one of the source's that has not replaced the one here.
type keptOffset struct {
	Offset
	Here int64
}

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

// parcelBytes keeps a parcel well within the size of a request.
const parcelBytes = 128 << 10

// carry sends the groups' offsets in the topics to their coordinators.
func (s *Service) carry(ctx context.Context, topics []*metadata.Topic, groups []sourceGroup, final bool) (results []carryResult, err error) {
	byName := map[string]*metadata.Topic{}
	for _, topic := range topics {
		byName[topic.Name] = topic
	}
	parcels, sizes := map[int32]*offsetParcel{}, map[int32]int{}
	send := func(node int32) error {
		reply, err := s.askNode(ctx, node, Command{Action: carryOffsets, Offsets: parcels[node]})
		if err != nil {
			return protocol.Errorf(kerr.CoordinatorNotAvailable, "broker %d cannot take group offsets: %v", node, err)
		}
		results, sizes[node] = append(results, reply.Carried...), 0
		delete(parcels, node)
		return nil
	}
	for _, g := range groups {
		node, err := s.Node.Coordinator(ctx, g.name)
		if err != nil {
			return nil, err
		}
		for _, o := range g.offsets {
			topic := byName[o.Topic]
			if topic.Partition(o.Partition) == nil {
				continue
			}
			if parcels[node] == nil {
				parcels[node] = &offsetParcel{Versions: map[string]int64{}, Groups: map[string][]Offset{}, Final: final}
			}
			parcel := parcels[node]
			o.TopicID = topic.ID
			parcel.Versions[o.Topic], parcel.Groups[g.name] = topic.Mirror.Version, append(parcel.Groups[g.name], o)
			if sizes[node] += len(g.name) + len(o.Topic) + len(o.Metadata) + 100; sizes[node] >= parcelBytes {
				if err := send(node); err != nil {
					return nil, err
				}
			}
		}
	}
	for _, node := range slices.Sorted(maps.Keys(parcels)) {
		err = errors.Join(err, send(node))
	}
	return results, err
}

// carryFinally is carry for a promotion, which waits for coordinators that are loading or moving.
func (s *Service) carryFinally(ctx context.Context, topics []*metadata.Topic, groups []sourceGroup) ([]carryResult, error) {
	return client.WithCoordinator(ctx, func() ([]carryResult, error) {
		results, err := s.carry(ctx, topics, groups, true)
		for _, r := range results {
			if r.Failed != nil && kerr.IsRetriable(kerr.ErrorForCode(r.Failed.Code)) {
				err = protocol.Errorf(kerr.CoordinatorNotAvailable, "the offsets of group %s cannot be stored yet: %v", r.Group, r.Failed)
			}
		}
		return results, err
	})
}
