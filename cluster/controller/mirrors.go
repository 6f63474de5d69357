package controller

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// mirrorFeature is announced at level zero, which never becomes active. A cluster that has no mirror
// can so return to a release that knows none.
const mirrorFeature = "mirrors"

// ErrMirrorChanged refuses a MirrorChange that was planned from an older image.
var ErrMirrorChanged = kerr.InvalidUpdateVersion

// MirrorChange replaces a topic's mirror, provided that it is still at Version.
type MirrorChange struct {
	Topic   protocol.TopicID
	Version int64
	// Next is nil to make the topic an ordinary one. Its version is assigned.
	Next *metadata.Mirror
	// Partitions, if more than the topic has, is how many it grows to.
	Partitions int32
	Settings   []config.Change
}

// ChangeMirrors makes each change whose mirror is unchanged.
func (c *Client) ChangeMirrors(ctx context.Context, changes []MirrorChange) ([]error, error) {
	_, errs, err := c.changeEach(ctx, len(changes), request{ChangeMirrors: changes})
	return errs, err
}

// CheckMirrorSupport returns an error if a registered node, running or not, could not read a mirrored topic.
func CheckMirrorSupport(image *metadata.Image) error {
	for _, id := range slices.Sorted(maps.Keys(image.Nodes)) {
		if _, knows := image.Nodes[id].Features[mirrorFeature]; !knows {
			return protocol.Errorf(kerr.UnsupportedVersion, "node %d runs a weir that cannot mirror topics; upgrade or remove it first", id)
		}
	}
	return nil
}

func (m *machine) changeMirror(c MirrorChange, retry bool) error {
	topic := m.draft.TopicByID(c.Topic)
	if topic == nil {
		return protocol.Errorf(kerr.UnknownTopicID, "the topic has been deleted")
	}
	if c.Next != nil {
		c.Next = new(*c.Next)
		c.Next.Version = c.Version + 1
	}
	if retry && bytes.Equal(encode(topic.Mirror), encode(c.Next)) {
		return nil
	}
	if topic.Mirror == nil || topic.Mirror.Version != c.Version {
		return protocol.Errorf(ErrMirrorChanged, "its mirror was changed meanwhile")
	}
	if have := len(topic.Partitions); int(c.Partitions) > have {
		added, err := m.morePartitions(topic, NewPartitions{Count: min(c.Partitions, int32(have+maxPartitionsPerRequest))})
		if err != nil {
			return err
		}
		for i, p := range added {
			m.draft.SetPartition(protocol.PartitionID{Topic: c.Topic, Index: int32(have + i)}, p)
		}
	}
	if len(c.Settings) > 0 {
		if err := m.alterConfigs(ConfigChange{Scope: config.ScopeTopic, Name: topic.Name, Changes: c.Settings}, false); err != nil {
			return err
		}
	}
	next := *m.draft.TopicByID(c.Topic)
	next.Mirror = c.Next
	m.draft.SetTopic(next)
	return nil
}

// withMirrorInDoubt stops a mirror that comes from a backup. It may have been promoted and written to since.
func withMirrorInDoubt(topic metadata.Topic) metadata.Topic {
	topic.Mirror = new(*topic.Mirror)
	topic.Mirror.PromotingUntilMs = 0
	if !topic.Mirror.Final {
		topic.Mirror.Stopped = "it was restored from a backup. If it has been promoted since, `weir migrate abandon` makes it writable again; otherwise start it"
	}
	return topic
}
