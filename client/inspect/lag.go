package inspect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
)

// GroupOffset is a group's place in a partition that it has committed to or is assigned.
type GroupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed int64  `json:"committed"` // for a share group, its start offset
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
	Member    string `json:"member,omitempty"` // the ID of the one that reads it; a share group has many
}

// places holds one group's offsets while they are gathered.
type places map[partitionID]*GroupOffset

func (p places) at(topic string, partition int32) *GroupOffset {
	id := partitionID{topic, partition}
	if p[id] == nil {
		p[id] = &GroupOffset{Topic: topic, Partition: partition, Committed: Unknown, End: Unknown, Lag: Unknown}
	}
	return p[id]
}

// addOffsets reads the commits before the ends, so that a busy group's lag is never negative.
func (s groupSet) addOffsets(ctx context.Context, cl *kgo.Client) error {
	byGroup, err := s.commits(ctx, kadm.NewClient(cl))
	if err != nil {
		return err
	}
	topics := map[string]bool{}
	for name, g := range s {
		for _, m := range g.Members {
			for topic, partitions := range m.Assigned {
				for _, partition := range partitions {
					if place := byGroup[name].at(topic, partition); g.Type != Share {
						place.Member = m.ID
					}
				}
			}
		}
		for id := range byGroup[name] {
			topics[id.topic] = true
		}
	}
	var ends offsets
	if len(topics) > 0 {
		meta, err := metadata(ctx, cl, slices.Collect(maps.Keys(topics)))
		if err != nil {
			return err
		}
		ends = listOffsets(ctx, cl, withLeaders(meta.Topics...), latest, false)
	}
	for name, g := range s {
		g.sumUp(byGroup[name], ends)
	}
	return nil
}

func (g *Group) sumUp(gathered places, ends offsets) {
	g.Offsets = make([]GroupOffset, 0, len(gathered))
	for id, place := range gathered {
		// A share group finishes records out of order, so only its broker knows its lag.
		if place.End = ends.orUnknown(id); g.Type != Share && place.End != Unknown && place.Committed != Unknown {
			place.Lag = max(place.End-place.Committed, 0)
		}
		if place.Lag == Unknown {
			g.UnknownLags++
		} else {
			g.Lag += place.Lag
		}
		g.Offsets = append(g.Offsets, *place)
	}
	slices.SortFunc(g.Offsets, func(a, b GroupOffset) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

func (s groupSet) commits(ctx context.Context, admin *kadm.Client) (map[string]places, error) {
	byGroup := map[string]places{}
	var committing, sharing []string
	for name, g := range s {
		if byGroup[name] = (places{}); g.Type == Share {
			sharing = append(sharing, name)
		} else {
			committing = append(committing, name)
		}
	}
	var err error
	note := func(group string, failure error) {
		if !errors.Is(failure, kerr.GroupIDNotFound) { // deleted meanwhile
			err = cmp.Or(err, client.GroupError(group, failure))
		}
	}
	if len(committing) > 0 {
		for name, fetched := range admin.FetchManyOffsets(ctx, committing...) {
			note(name, cmp.Or(fetched.Err, fetched.Fetched.Error()))
			fetched.Fetched.Each(func(o kadm.OffsetResponse) { byGroup[name].at(o.Topic, o.Partition).Committed = o.At })
		}
	}
	if len(sharing) > 0 {
		described, describeErr := admin.DescribeShareGroupOffsets(ctx, sharing...)
		err = cmp.Or(err, describeErr)
		for name, d := range described {
			note(name, cmp.Or(d.Err, d.Offsets.Error()))
			d.Offsets.Each(func(o kadm.ShareOffset) {
				place := byGroup[name].at(o.Topic, o.Partition)
				place.Committed, place.Lag = o.StartOffset, o.Lag
			})
		}
	}
	return byGroup, err
}

// TopicLag is how far a group is behind in one topic.
type TopicLag struct {
	Group       string `json:"group"`
	Topic       string `json:"topic"`
	Partitions  int    `json:"partitions"`
	Lag         int64  `json:"lag"`
	Worst       int64  `json:"worst"` // the largest lag of one partition
	UnknownLags int    `json:"unknownLags"`
}

// LagByTopic sums the group's lags in each topic.
func (g Group) LagByTopic() (lags []TopicLag) {
	for i, o := range g.Offsets {
		if i == 0 || o.Topic != g.Offsets[i-1].Topic {
			lags = append(lags, TopicLag{Group: g.Name, Topic: o.Topic, Worst: Unknown})
		}
		l := &lags[len(lags)-1]
		if l.Partitions++; o.Lag == Unknown {
			l.UnknownLags++
		} else {
			l.Lag, l.Worst = l.Lag+o.Lag, max(l.Worst, o.Lag)
		}
	}
	return lags
}
