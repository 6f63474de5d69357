package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/config"
)

// standing is what a node with a controller listener says of itself.
type standing struct {
	Process   uint64       `json:"process"` // random, so a node can recognize itself at any address
	NodeID    int32        `json:"node"`
	ClusterID string       `json:"cluster,omitempty"` // known or configured
	Charter   *charter     `json:"charter,omitempty"` // of the cluster it has been part of
	Joined    bool         `json:"joined"`            // this process has
	HasRun    bool         `json:"has_run"`           // it holds logs or metadata of some cluster
	HasEtcd   bool         `json:"has_etcd"`          // it holds an etcd member's data
	Voters    []string     `json:"voters"`            // as configured, sorted
	Etcd      *etcd.Status `json:"etcd,omitempty"`    // nil while its member is not running
}

func (s standing) hasQuorum() bool { return s.Etcd != nil && s.Etcd.Leader != 0 }

func (s standing) foreignTo(other standing) bool {
	if s.Charter != nil && other.Charter != nil && s.Charter.Founding != other.Charter.Founding {
		return true
	}
	return s.ClusterID != "" && other.ClusterID != "" && s.ClusterID != other.ClusterID
}

func (s standing) outdates(other standing) bool {
	return s.Charter != nil && other.Charter != nil && !s.foreignTo(other) && s.Charter.Generation > other.Charter.Generation
}

// answer is a configured voter's standing, or the reason it gave none.
type answer struct {
	voter config.Voter
	standing
	err error
}

// survey is what a node has heard from every configured voter. Its methods decide how the node starts.
type survey struct {
	self    standing
	answers []answer
}

func (s survey) isSelf(a answer) bool {
	if a.err != nil {
		return a.voter.ID == s.self.NodeID // a node need not be able to reach its own address
	}
	return a.Process == s.self.Process
}

// others returns the answers that came from other processes.
func (s survey) others() []answer {
	return slices.DeleteFunc(slices.Clone(s.answers), func(a answer) bool { return a.err != nil || s.isSelf(a) })
}

// conflict returns the reason why this node must not run at all.
func (s survey) conflict() error {
	var foreign []answer
	agreeing := 0
	for _, a := range s.others() {
		switch {
		case a.NodeID == s.self.NodeID:
			return fmt.Errorf("node.id %d is already in use by the node at %s: give each node its own node.id", a.NodeID, a.voter.Address())
		case a.foreignTo(s.self):
			foreign = append(foreign, a)
		default:
			agreeing++
		}
	}
	// One stranger among the voters must not stop the nodes that belong.
	established := slices.ContainsFunc(foreign, func(a answer) bool { return a.hasQuorum() })
	if len(foreign) > agreeing && (established || 2*len(foreign) > len(s.answers)) {
		return foreignError(s.self, foreign[0])
	}
	return nil
}

func foreignError(self standing, other answer) error {
	if self.ClusterID == other.ClusterID {
		return fmt.Errorf("node %d at %s belongs to another cluster, founded separately under the same ID %q: %s",
			other.NodeID, other.voter.Address(), other.ClusterID, foreignRemedy)
	}
	return fmt.Errorf("node %d belongs to cluster %q, but node %d at %s belongs to cluster %q: %s",
		self.NodeID, self.ClusterID, other.NodeID, other.voter.Address(), other.ClusterID, foreignRemedy)
}

// restoredAs returns the cluster's new charter if it has been restored since this node last saw it.
func (s survey) restoredAs() *charter {
	newest := s.self
	for _, a := range s.others() {
		if a.outdates(newest) {
			newest = a.standing
		}
	}
	if newest.outdates(s.self) {
		return newest.Charter
	}
	return nil
}

// expelled reports whether a working cluster no longer counts the given raft ID as a member.
func (s survey) expelled(id uint64) bool {
	return slices.ContainsFunc(s.others(), func(a answer) bool {
		return a.hasQuorum() && !a.foreignTo(s.self) && !slices.ContainsFunc(a.Etcd.Members, func(m etcd.Member) bool { return m.ID == id })
	})
}

// entry is how a node without etcd data gets a member. At most one field is set.
type entry struct {
	found    bool     // start a cluster of one, which the other voters then join
	sponsors []string // addresses of members that can admit this node
	wait     error    // why neither is possible yet
	refuse   error    // why neither will become possible
}

// entry lets a node found a cluster only on every voter's word that it has never run. Any other
// empty node joins as a new member, so a wiped disk can neither vote twice nor start a second cluster.
func (s survey) entry() entry {
	others := s.others()
	var sponsors []string
	for _, a := range others {
		outdated := s.self.outdates(a.standing) || slices.ContainsFunc(others, func(b answer) bool { return b.outdates(a.standing) })
		if !a.hasQuorum() || a.foreignTo(s.self) || outdated {
			continue
		}
		if i := slices.IndexFunc(others, func(b answer) bool { return b.foreignTo(a.standing) }); i >= 0 && s.self.ClusterID == "" {
			return entry{wait: foreignError(a.standing, others[i])}
		}
		sponsors = append(sponsors, a.voter.Address())
	}
	if len(sponsors) > 0 {
		return entry{sponsors: sponsors}
	}
	if i := slices.IndexFunc(others, func(a answer) bool { return a.HasEtcd && !a.foreignTo(s.self) }); i >= 0 {
		return entry{wait: fmt.Errorf("node %d holds the metadata, but has no quorum to admit this node; if most voters are lost for good, run `weir cluster recover` there", others[i].NodeID)}
	}
	if err := s.silence(); err != nil {
		return entry{wait: err}
	}
	if s.self.HasRun {
		return entry{refuse: errors.New("this node holds data of a cluster whose metadata no voter has: " + missingRemedy)}
	}
	return s.founding(others)
}

func (s survey) founding(others []answer) entry {
	for _, a := range others {
		switch {
		case a.foreignTo(s.self):
			return entry{wait: foreignError(s.self, a)}
		case a.HasRun:
			return entry{wait: fmt.Errorf("node %d holds data of a cluster whose metadata no voter has: %s", a.NodeID, missingRemedy)}
		case !slices.Equal(a.Voters, s.self.Voters):
			return entry{wait: fmt.Errorf("a new cluster needs the same voters on every node, but node %d has %v and this node %v", a.NodeID, a.Voters, s.self.Voters)}
		}
	}
	listed := len(s.answers) == 0 || slices.ContainsFunc(s.answers, s.isSelf)
	if !listed || slices.ContainsFunc(others, func(a answer) bool { return a.NodeID < s.self.NodeID }) {
		return entry{wait: errors.New("the listed voter with the lowest node.id has not founded the cluster yet")}
	}
	return entry{found: true}
}

// silence names the other voters that did not answer.
func (s survey) silence() error {
	var reasons []string
	for _, a := range s.answers {
		if a.err != nil && !s.isSelf(a) {
			reasons = append(reasons, a.err.Error())
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New("no answer from voters: " + strings.Join(reasons, "; "))
}
