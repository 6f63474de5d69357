package controller

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// messageFormat is the first byte of each message, and JSON follows. Fields may be added within a
// format, since unknown ones are ignored.
const messageFormat = 1

// request has one of its operations set.
type request struct {
	Heartbeat           *heartbeat                `json:",omitzero"`
	Register            *registration             `json:",omitzero"`
	Health              *health                   `json:",omitzero"`
	LogEnds             *logEndsReport            `json:",omitzero"`
	ShutDown            *Member                   `json:",omitzero"`
	Unregister          *int32                    `json:",omitzero"`
	AlterISR            *isrChanges               `json:",omitzero"`
	AllocateProducerIDs bool                      `json:",omitzero"`
	CreateTopics        []topicSpec               `json:",omitzero"`
	DeleteTopics        []protocol.TopicID        `json:",omitzero"`
	CreatePartitions    []NewPartitions           `json:",omitzero"`
	AlterConfigs        []ConfigChange            `json:",omitzero"`
	Elect               []protocol.TopicPartition `json:",omitzero"`
	Reassign            []Reassignment            `json:",omitzero"`
	Load                *balancer.Report          `json:",omitzero"`
	Balance             []balancer.Move           `json:",omitzero"`
	DescribeBalance     *int64                    `json:",omitzero"` // as of this revision or a later one
	ChangeRecords       []metadata.RecordChange   `json:",omitzero"`
	ChangeMirrors       []MirrorChange            `json:",omitzero"`

	ValidateOnly bool `json:",omitzero"`
	Unclean      bool `json:",omitzero"`
	// Retry says that an earlier attempt may have committed, so finding the work done is success.
	Retry bool `json:",omitzero"`

	predecessorHeard bool // filled in by the controller, for Register
}

type reply struct {
	// Err fails the whole request. NOT_CONTROLLER means that nothing was done, and REQUEST_TIMED_OUT
	// that the outcome is unknown.
	Err      *protocol.Error   `json:",omitzero"`
	Revision int64             `json:",omitzero"` // from which on images show the outcome
	Errs     []*protocol.Error `json:",omitzero"` // one for each item of the request

	Created         []CreatedTopic        `json:",omitzero"`
	States          []*metadata.Partition `json:",omitzero"`
	Balance         *balancer.Status      `json:",omitzero"`
	FirstProducerID int64                 `json:",omitzero"`

	// For heartbeats.
	Inspect   []protocol.PartitionID `json:",omitzero"` // logs whose ends the controller wants
	StoreDown bool                   `json:",omitzero"` // the controller cannot write
}

type heartbeat struct {
	Node        int32
	Incarnation protocol.UUID
}

type registration struct {
	ClusterID    string
	Node         metadata.Node
	Broker       *metadata.Broker // nil for a node that is only a controller
	LostUnsynced bool
	DirFailed    bool                   // so a directory that DirIDs lacks may yet come back
	Missing      []protocol.PartitionID // assigned to the broker, but not on its disks
	Offline      []protocol.PartitionID
}

type health struct {
	Member
	Number  int64 // rises with each report, so that one which comes late changes nothing
	Stalled bool
	Slow    bool
	Full    bool `json:",omitzero"`
	Offline []protocol.PartitionID
}

type logEndsReport struct {
	Member
	Ends []inspectedLog
}

type inspectedLog struct {
	LogEnd
	ReadInEpoch int32 // the partition's leader epoch, as the broker knew it
}

type isrChanges struct {
	Leader  Member
	Changes []ISRChange
}

func encode(message any) []byte {
	text, err := json.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("controller: %T cannot be encoded: %v", message, err))
	}
	return append([]byte{messageFormat}, text...)
}

func decode(data []byte, message any) error {
	if len(data) == 0 || data[0] != messageFormat {
		return errors.New("controller message in an unknown format")
	}
	return json.Unmarshal(data[1:], message)
}

func toWire(err error) *protocol.Error {
	if err == nil {
		return nil
	}
	return &protocol.Error{Code: protocol.CodeOf(err), Message: err.Error()}
}

func fromWire(err *protocol.Error) error {
	if err == nil {
		return nil
	}
	return err
}
