package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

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
