// Package metadata holds the cluster's slow-moving facts: the immutable Image that every node
// reads, its encoding as keys and values, and the interface of the store that keeps them.
package metadata

import (
	"slices"

	"github.com/weirmq/weir/protocol"
)

// None stands for no node, or no epoch.
const None = -1

// Election is the value of the election key: the process that is the controller.
type Election struct {
	Node        int32         `json:"node"` // None after a controller has yielded
	Address     string        `json:"address,omitempty"`
	Incarnation protocol.UUID `json:"incarnation"`
	// Revision is when the key was last written. Every write of a controller is guarded by it.
	Revision int64 `json:"-"`
}

// Node is a registered process of any role.
type Node struct {
	ID      int32  `json:"id"`
	Address string `json:"address,omitempty"` // where it takes peer calls, if it does
	// Features gives the highest level of each format that the node's binary understands.
	Features map[string]int16 `json:"features"`
}

// Endpoint is the address that a broker advertises for one listener.
type Endpoint struct {
	Listener string `json:"listener"`
	Host     string `json:"host"`
	Port     int32  `json:"port"`
}

// Broker is the registration of a node that hosts partitions.
type Broker struct {
	ID          int32           `json:"id"`
	Epoch       int64           `json:"epoch"`       // rises with each registration
	Incarnation protocol.UUID   `json:"incarnation"` // names the process
	Rack        string          `json:"rack,omitempty"`
	Endpoints   []Endpoint      `json:"endpoints"`
	DirIDs      []protocol.UUID `json:"dirs"`
	// AbsentDirIDs are directories that the broker had, and may have again once a failed one is repaired.
	AbsentDirIDs []protocol.UUID `json:"absentDirs,omitempty"`
	// MinISR is the min.insync.replicas that the broker's own configuration gives a topic of one,
	// two, and three or more replicas.
	MinISR       [3]int32 `json:"minISR"`
	Fenced       bool     `json:"fenced,omitempty"`
	ShuttingDown bool     `json:"shuttingDown,omitempty"`
	Stalled      bool     `json:"stalled,omitempty"` // a disk hangs
	Slow         bool     `json:"slow,omitempty"`    // a disk holds writes up
	Full         bool     `json:"full,omitempty"`    // it is Slow because a disk has no room
	// MaxReplicas is how many partitions the broker has memory for, or 0 if it does not say.
	MaxReplicas int64 `json:"maxReplicas,omitempty"`
	// HealthReport numbers the latest of the process's reports on its disks.
	HealthReport int64 `json:"healthReport,omitempty"`
}

// Endpoint returns the address advertised for a listener.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	i := slices.IndexFunc(b.Endpoints, func(e Endpoint) bool { return e.Listener == listener })
	if i < 0 {
		return Endpoint{}, false
	}
	return b.Endpoints[i], true
}

// Active reports whether the broker may be elected or join an ISR. A nil broker may not.
func (b *Broker) Active() bool { return b != nil && !b.Fenced && !b.ShuttingDown && !b.Stalled }

// MayJoin reports whether the broker may join p's ISR. A slow one may only if writes need it.
func (b *Broker) MayJoin(p *Partition) bool {
	return b.Active() && (!b.Slow || len(p.ISR) < int(p.MinISR))
}

// Topic is one life of a topic.
type Topic struct {
	Name    string            `json:"name"`
	ID      protocol.TopicID  `json:"-"`
	Configs map[string]string `json:"configs,omitempty"`
	// GrowTo, if not zero, is the replication factor that the topic grows to as brokers join.
	GrowTo     int32        `json:"growTo,omitempty"`
	Mirror     *Mirror      `json:"mirror,omitempty"`
	Partitions []*Partition `json:"-"`
}

// Partition returns the partition at index, or nil if there is none or t is nil.
func (t *Topic) Partition(index int32) *Partition {
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return t.Partitions[index]
}

// Partition says who holds and who leads one partition.
//
// Invariant: every member of ISR and ELR holds every record below the high watermark.
type Partition struct {
	Leader         int32
	LeaderEpoch    int32
	PartitionEpoch int32 // rises with every change
	// MinISR is the ISR size below which the leader must hold the high watermark still, whatever
	// its own settings say. That is what keeps ELR complete.
	MinISR int32
	// LeaderBrokerEpoch names the one registration of Leader that may lead.
	LeaderBrokerEpoch int64
	// Restored is set from the restoring of a backup until the first election. Meanwhile Replicas
	// may be out of date, so a broker that is not among them must keep any log it has.
	Restored bool
	// Automatic says that no user chose the replicas, so the balancer may change them. Balancing says
	// that the reassignment in progress is the balancer's.
	Automatic, Balancing bool
	// Lost is set from the loss of the last log that was known to be complete until the next election,
	// which must be an unclean one.
	Lost bool

	Replicas []int32 // in order of preference; includes Adding and Removing
	ISR      []int32
	ELR      []int32 // eligible leader replicas: left an ISR that was, or became, smaller than MinISR
	Adding   []int32
	Removing []int32
	Offline  []int32 // replicas whose log directory has failed
	// Original is Replicas as it was before the reassignment in progress.
	Original []int32
	// LastEligible would be in ELR, had they not stopped with writes unsynced. It is in the order of Replicas.
	LastEligible []int32
}

// Reassigning reports whether a reassignment is in progress.
func (p *Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Equal reports whether every field is the same.
func (p *Partition) Equal(q *Partition) bool {
	if p.Leader != q.Leader || p.LeaderEpoch != q.LeaderEpoch || p.PartitionEpoch != q.PartitionEpoch ||
		p.MinISR != q.MinISR || p.LeaderBrokerEpoch != q.LeaderBrokerEpoch || p.flags() != q.flags() {
		return false
	}
	theirs := q.lists()
	for i, list := range p.lists() {
		if !slices.Equal(*list, *theirs[i]) {
			return false
		}
	}
	return true
}

// lists returns the node lists in the order of their encoding.
func (p *Partition) lists() [7]*[]int32 {
	return [...]*[]int32{&p.Replicas, &p.ISR, &p.ELR, &p.Adding, &p.Removing, &p.Offline, &p.Original}
}
