package metadata

import (
	"slices"

	"github.com/weirmq/weir/protocol"
)

// Mirror makes a topic the copy of one in another cluster, which nothing but the copy may write to.
type Mirror struct {
	// Version rises with every change.
	Version int64 `json:"version"`
	// Source numbers the cluster that is copied, and TopicID names the topic's life there.
	Source    int              `json:"source"`
	TopicID   protocol.TopicID `json:"topicID"`
	StartedMs int64            `json:"startedMs"`
	// Starts holds where each partition's log began at that time. Later partitions begin at zero.
	Starts []int64 `json:"starts,omitempty"`
	// Settings are those last taken from the source, which tells its changes from an operator's.
	Settings map[string]string `json:"settings,omitempty"`
	// SkipDeleted lets the copy pass over records that the source deletes before they are copied.
	SkipDeleted bool `json:"skipDeleted,omitempty"`
	// Stopped says why nothing is being copied. With Final, the copy can never go on.
	Stopped string `json:"stopped,omitempty"`
	Final   bool   `json:"final,omitempty"`
	// PromotingUntilMs is set while a promotion holds the copy still, and says when it is given up.
	PromotingUntilMs int64 `json:"promotingUntilMs,omitempty"`
}

// Copying reports whether leaders may append what the source has.
func (m *Mirror) Copying() bool { return m != nil && m.Stopped == "" && m.PromotingUntilMs == 0 }

// mirroredFormat marks the record of a mirrored topic. A release without mirrors would let producers
// write to the topic; this way it cannot start until the last one is promoted or deleted.
const mirroredFormat = Format + 1

func encodeTopic(topic *Topic) []byte {
	value := encodeJSON(topic)
	if topic.Mirror != nil {
		value[0] = mirroredFormat
	}
	return value
}

func decodeTopic(kv KeyValue) (*Topic, error) {
	if len(kv.Value) > 0 && kv.Value[0] == mirroredFormat {
		kv.Value = slices.Concat([]byte{Format}, kv.Value[1:])
	}
	return decodeJSON[Topic](kv)
}
