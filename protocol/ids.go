package protocol

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
)

// The topics in which coordinators keep their state.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// IsInternalTopic reports whether only a coordinator may write to the topic.
func IsInternalTopic(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// UUID is Kafka's 16-byte identifier. Its text form is unpadded URL-safe base64.
type UUID [16]byte

// TopicID names one life of a topic: a topic that is deleted and created again gets a new one.
type TopicID = UUID

func (id UUID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Compare orders IDs by their bytes.
func (id UUID) Compare(other UUID) int { return bytes.Compare(id[:], other[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id UUID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *UUID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not an ID of 22 base64 characters", text)
	}
	*id = UUID(raw)
	return nil
}

// PartitionID names a partition of one life of a topic.
type PartitionID struct {
	Topic TopicID
	Index int32
}

// Compare orders partitions by topic ID, then index.
func (p PartitionID) Compare(other PartitionID) int {
	return cmp.Or(p.Topic.Compare(other.Topic), cmp.Compare(p.Index, other.Index))
}

// TopicPartition names a partition as users do.
type TopicPartition struct {
	Topic string
	Index int32
}

func (p TopicPartition) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Index)) }

// Compare orders partitions by topic name, then index.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}
