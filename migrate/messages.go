package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/protocol"
)

// Tag marks the field of ListPartitionReassignments that holds a Command, and in the answer its
// Reply, as JSON. Kafka ignores it.
const Tag = 10_002

// Action is what a Command asks for.
type Action string

// The actions of operators.
const (
	Plan    Action = "plan"
	Start   Action = "start"
	Status  Action = "status"
	Stop    Action = "stop"
	Promote Action = "promote"
	Abandon Action = "abandon"
)

// The actions that nodes ask of each other.
const (
	reportProgress    Action = "progress"
	carryOffsets      Action = "carry"
	abortTransactions Action = "abort"
)

// BetweenNodes reports whether only a node may ask for a.
func (a Action) BetweenNodes() bool {
	return a == reportProgress || a == carryOffsets || a == abortTransactions
}

// Command is a request about migrations.
type Command struct {
	Action Action
	// Topics may be empty for Plan, Start and Status, and then means all.
	Topics []string `json:",omitempty"`

	// For Plan and Start.
	Servers           string            `json:",omitempty"`
	Properties        map[string]string `json:",omitempty"` // from client.Portable
	ReplicationFactor int16             `json:",omitempty"`
	SkipDeleted       bool              `json:",omitempty"`

	// For Promote.
	Quiet         time.Duration `json:",omitempty"` // how long the source must have been still
	DespiteGroups bool          `json:",omitempty"` // doubts about groups' offsets are noted, and refuse nothing

	Offsets *offsetParcel `json:",omitempty"`
}

// Reply is the answer to a Command.
type Reply struct {
	Source string        `json:"source,omitempty"` // the ID of the cluster that Plan or Start looked at
	Topics []TopicReport `json:"topics"`
	Groups []string      `json:"groups,omitempty"` // whose offsets are carried
	ACLs   []ACL         `json:"acls,omitempty"`   // that are carried
	// Notes say what is not carried.
	Notes []string `json:"notes,omitempty"`

	Carried []carryResult `json:"carried,omitempty"`
}

// State says what a topic's migration is doing.
type State string

// The states.
const (
	Ready     State = "ready" // to be started
	Refused   State = "refused"
	Copying   State = "copying"
	CaughtUp  State = "caught-up"
	Stalled   State = "stalled" // it goes on by itself once the cause is gone
	Stopped   State = "stopped"
	Promoting State = "promoting"
	Promoted  State = "promoted"
	Abandoned State = "abandoned"
)

// TopicReport is one topic's part of a Reply.
type TopicReport struct {
	Name    string `json:"name"`
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
	// Code is Kafka's error for a refusal.
	Code int16 `json:"code,omitempty"`

	Source            string            `json:"source,omitempty"`
	PartitionCount    int               `json:"partitionCount"`
	ReplicationFactor int               `json:"replicationFactor,omitempty"`
	Settings          map[string]string `json:"settings,omitempty"`
	// Copied and Lag count offsets. Lag is -1 if it is unknown.
	Copied     int64      `json:"copied"`
	Lag        int64      `json:"lag"`
	Partitions []Progress `json:"partitions,omitempty"`
}

func (t *TopicReport) refuse(err error) {
	t.State, t.Message, t.Code = Refused, err.Error(), protocol.CodeOf(err)
}

// Progress is what a partition's leader knows of its copy. Unknown offsets are -1.
type Progress struct {
	Partition int32 `json:"partition"`
	Leader    int32 `json:"leader"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"` // the high watermark
	SourceEnd int64 `json:"sourceEnd"`
	// Replicated says that every in-sync replica has all that was copied.
	Replicated bool `json:"replicated"`
	// Verified says that the source's log has been seen to continue this one.
	Verified        bool   `json:"verified"`
	Held            bool   `json:"held"` // the leader takes nothing more from the source
	OpenTransaction bool   `json:"openTransaction"`
	Problem         string `json:"problem,omitempty"`
}

// Payload returns the Command or Reply among a message's tagged fields.
func Payload(tags *kmsg.Tags) (payload []byte, found bool) {
	tags.Each(func(tag uint32, value []byte) {
		if tag == Tag {
			payload, found = value, true
		}
	})
	return payload, found
}

// Ask sends a command through send, and lets the broker work on it for timeout.
func Ask(ctx context.Context, send func(context.Context, kmsg.Request) (kmsg.Response, error), command *Command, timeout time.Duration) (*Reply, error) {
	encoded, err := json.Marshal(command)
	if err != nil {
		return nil, err
	}
	req := &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: int32(min(timeout, 24*time.Hour).Milliseconds()), Topics: []kmsg.ListPartitionReassignmentsRequestTopic{},
	}
	req.UnknownTags.Set(Tag, encoded)
	answer, err := send(ctx, req)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.ListPartitionReassignmentsResponse)
	if err := client.Refusal(resp.ErrorCode, resp.ErrorMessage); err != nil {
		return nil, err
	}
	payload, found := Payload(&resp.UnknownTags)
	if !found {
		return nil, errors.New("this cluster cannot mirror topics: it is Kafka, or an older weir. Name weir in --bootstrap-server, and the source in --from")
	}
	reply := new(Reply)
	return reply, json.Unmarshal(payload, reply)
}
