package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/config"
)

// voters builds node self's survey from one word for each of nodes 1, 2, 3...
func voters(self int32, words string) survey {
	var s survey
	for i, word := range strings.Fields(words) {
		id := int32(i + 1)
		a := answer{voter: config.Voter{ID: id, Host: "node", Port: i + 1}, standing: standing{Process: uint64(id), NodeID: id}}
		member := func(c charter, leader uint64) {
			a.HasRun, a.HasEtcd, a.ClusterID, a.Charter, a.Etcd = true, true, c.ClusterID, &c, &etcd.Status{Leader: leader}
		}
		switch word {
		case "silent":
			a.err = errors.New("connection refused")
		case "logs":
			a.HasRun, a.ClusterID = true, "a"
		case "member":
			member(charter{ClusterID: "a"}, 1)
		case "stranded":
			member(charter{ClusterID: "a"}, 0)
		case "restored":
			member(charter{ClusterID: "a", Generation: 1}, 1)
		case "stranger":
			member(charter{ClusterID: "b"}, 1)
		case "namesake":
			member(charter{ClusterID: "a", Founding: 1}, 1)
		case "other-list":
			a.Voters = []string{"9"}
		case "twin":
			a.NodeID = self
		}
		if id == self {
			s.self = a.standing
		}
		s.answers = append(s.answers, a)
	}
	return s
}

func (e entry) String() string {
	switch {
	case e.found:
		return "found"
	case e.wait != nil:
		return "wait: " + e.wait.Error()
	case e.refuse != nil:
		return "refuse: " + e.refuse.Error()
	}
	return fmt.Sprint("join ", e.sponsors)
}

func TestOnlyEveryVotersWordFoundsACluster(t *testing.T) {
	for _, c := range []struct {
		self         int32
		voters, want string
	}{
		{1, "empty", "found"},
		{1, "empty empty empty", "found"},
		{2, "empty empty empty", "wait: the listed voter with the lowest"},
		{1, "empty empty silent", "wait: no answer"},
		{1, "empty empty other-list", "wait: a new cluster needs the same voters"},
		{1, "empty empty logs", "wait: node 3 holds data"},
		{1, "logs empty empty", "refuse: this node holds data"},
		{1, "logs", "refuse: this node holds data"},
		{1, "empty empty stranded", "wait: node 3 holds the metadata, but has no quorum"},
		{1, "empty empty member", "join [node:3]"},
		{1, "logs member silent", "join [node:2]"},
		{1, "logs member stranger", "join [node:2]"},
		{1, "empty member stranger", "wait: node 2 belongs to cluster"},
		{1, "empty member restored", "join [node:3]"},
	} {
		if got := voters(c.self, c.voters).entry().String(); !strings.HasPrefix(got, c.want) {
			t.Errorf("node %d of %q: got %q, want %q", c.self, c.voters, got, c.want)
		}
	}
}

func TestConflictsStopOnlyTheNodeAtFault(t *testing.T) {
	for words, want := range map[string]string{
		"member member stranger":   "<nil>",
		"member silent silent":     "<nil>",
		"stranger member member":   `node 1 belongs to cluster "b", but node 2`,
		"stranger member silent":   `node 1 belongs to cluster "b", but node 2`,
		"namesake member member":   "founded separately",
		"empty twin member":        "node.id 1 is already in use",
		"member restored stranded": "<nil>",
	} {
		if got := fmt.Sprint(voters(1, words).conflict()); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", words, got, want)
		}
	}
}

func TestOnlyALaterRestoreOfItsOwnClusterOutdatesAMember(t *testing.T) {
	for words, want := range map[string]bool{"member restored": true, "restored member": false, "namesake restored": false, "member member": false} {
		if got := voters(1, words).restoredAs() != nil; got != want {
			t.Errorf("%q: got %t", words, got)
		}
	}
}
