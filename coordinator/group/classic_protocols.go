package group

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// protocolList is a member's protocols, best first, without repeats. It is immutable.
type protocolList []kmsg.JoinGroupRequestProtocol

func copyProtocols(protocols []kmsg.JoinGroupRequestProtocol) protocolList {
	list, seen := make(protocolList, 0, len(protocols)), map[string]bool{}
	for _, p := range protocols {
		if !seen[p.Name] {
			seen[p.Name] = true
			list = append(list, kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return list
}

func (l protocolList) metadata(name string) []byte {
	for _, p := range l {
		if p.Name == name {
			return p.Metadata
		}
	}
	return nil
}

func (l protocolList) equal(other protocolList) bool {
	return slices.EqualFunc(l, other, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// firstShared returns the best protocol that all of a group's members support.
func (l protocolList) firstShared(support map[string]int, members int) (string, bool) {
	for _, p := range l {
		if support[p.Name] == members {
			return p.Name, true
		}
	}
	return "", false
}

func (l protocolList) count(support map[string]int, delta int) {
	for _, p := range l {
		addCount(support, p.Name, delta)
	}
}

func (l protocolList) size() (size int) {
	for _, p := range l {
		size += nameBytes + len(p.Name) + len(p.Metadata)
	}
	return size
}

func addCount(counts map[string]int, key string, delta int) {
	if counts[key] += delta; counts[key] == 0 {
		delete(counts, key)
	}
}

// mostVoted breaks ties by name.
func mostVoted(votes map[string]int) (winner string) {
	most := 0
	for _, name := range sortedKeys(votes) {
		if votes[name] > most {
			winner, most = name, votes[name]
		}
	}
	return winner
}
