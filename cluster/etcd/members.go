package etcd

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// Member is a member of the embedded etcd cluster.
type Member struct {
	ID      uint64 `json:"id"` // raft's; a node that lost its data comes back under a new one
	NodeID  int32  `json:"node"`
	Address string `json:"address"` // empty if the member does not listen
	Learner bool   `json:"learner,omitempty"`
}

// Status is one member's view of the cluster. It may lag.
type Status struct {
	ID      uint64   `json:"id"`
	Leader  uint64   `json:"leader"` // 0 if there is none
	Term    uint64   `json:"term"`
	Applied uint64   `json:"applied"`
	Full    bool     `json:"full,omitempty"` // the quota is spent, and writes are refused
	Members []Member `json:"members"`
}

// NewMemberID returns a raft ID that no member has had.
func NewMemberID() uint64 { return rand.Uint64() | 1 }

// Voters returns the members that are not learners.
func Voters(members []Member) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.Learner })
}

const (
	memberNamePrefix = "node-"
	// seatTimeout is short because raft drops a promotion that meets another node's, without a word.
	seatTimeout = 300 * time.Millisecond
)

func memberName(node int32) string { return memberNamePrefix + strconv.Itoa(int(node)) }

func fromEtcd(m *membership.Member) Member {
	member := Member{ID: uint64(m.ID), NodeID: -1, Address: addressOf(m.PeerURLs), Learner: m.IsLearner}
	if node, err := strconv.ParseInt(strings.TrimPrefix(m.Name, memberNamePrefix), 10, 32); err == nil {
		member.NodeID = int32(node)
	}
	return member
}

func addressOf(peerURLs []string) string {
	if address := strings.TrimPrefix(peerURLs[0], "http://"); address != noAddress {
		return address
	}
	return ""
}

func (m Member) toEtcd() membership.Member {
	url := memberURL(m.Address)
	return membership.Member{
		ID:             types.ID(m.ID),
		RaftAttributes: membership.RaftAttributes{PeerURLs: []string{url.String()}, IsLearner: m.Learner},
		Attributes:     membership.Attributes{Name: memberName(m.NodeID)},
	}
}

// Members returns the members that this one knows of, by node ID.
func (s *Server) Members() []Member {
	var members []Member
	for _, m := range s.etcd.Cluster().Members() {
		members = append(members, fromEtcd(m))
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.NodeID, b.NodeID) })
	return members
}

// Status returns this member's view without asking the others.
func (s *Server) Status() Status {
	return Status{
		ID:      uint64(s.etcd.MemberID()),
		Leader:  s.etcd.Lead(),
		Term:    s.etcd.Term(),
		Applied: s.etcd.AppliedIndex(),
		Full:    slices.ContainsFunc(s.etcd.Alarms(), func(a *pb.AlarmMember) bool { return a.Alarm == pb.AlarmType_NOSPACE }),
		Members: s.Members(),
	}
}

// Admit adds a node that has no data as a learner, in place of any member it was before: a member
// that forgot its votes must never vote again. It returns the members, for ServerOptions.Peers.
func (s *Server) Admit(ctx context.Context, joiner Member) ([]Member, error) {
	s.reconfiguring.Lock()
	defer s.reconfiguring.Unlock()
	if _, err := s.etcd.MemberList(ctx, &pb.MemberListRequest{Linearizable: true}); err != nil {
		return nil, fmt.Errorf("etcd has no quorum: %w", err)
	}
	for _, m := range s.Members() {
		if m.ID == joiner.ID {
			return s.Members(), nil
		}
		if m.NodeID == joiner.NodeID || m.Address == joiner.Address {
			if _, err := s.etcd.RemoveMember(ctx, m.ID); err != nil {
				return nil, fmt.Errorf("removing the former member at %s: %w", m.Address, err)
			}
		}
	}
	joiner.Learner = true
	if _, err := s.etcd.AddMember(ctx, joiner.toEtcd()); err != nil {
		return nil, fmt.Errorf("adding node %d: %w", joiner.NodeID, err)
	}
	return s.Members(), nil
}

// Remove takes a member out of the cluster for good.
func (s *Server) Remove(ctx context.Context, id uint64) error {
	s.reconfiguring.Lock()
	defer s.reconfiguring.Unlock()
	_, err := s.etcd.RemoveMember(ctx, id)
	return err
}

// TakeSeat makes a ready member a voter at its present address, if it is not one yet.
// It fails while the member is still catching up, and is safe to repeat.
func (s *Server) TakeSeat(ctx context.Context) error {
	s.reconfiguring.Lock()
	defer s.reconfiguring.Unlock()
	stored := s.etcd.Cluster().Member(s.etcd.MemberID())
	if stored == nil {
		return membership.ErrIDNotFound
	}
	ctx, cancel := context.WithTimeout(ctx, seatTimeout)
	defer cancel()
	self := fromEtcd(stored)
	if s.address != "" && self.Address != s.address {
		self.Address = s.address
		if _, err := s.etcd.UpdateMember(ctx, self.toEtcd()); err != nil {
			return fmt.Errorf("changing this member's address to %s: %w", s.address, err)
		}
	}
	if !self.Learner {
		return nil
	}
	if _, err := s.etcd.PromoteMember(ctx, self.ID); err != nil {
		return fmt.Errorf("becoming a voter: %w", err)
	}
	return nil
}
