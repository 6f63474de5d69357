package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// classicHost is a group that can have members on the classic protocol.
type classicHost interface {
	sync(req *syncRequest, reply syncReply) error
	heartbeatClassic(req *kmsg.HeartbeatRequest) error
	// leave removes members and sets each one's error code.
	leave(members []kmsg.LeaveGroupResponseMember) error
}

// classicHost returns the group that a classic member's request is for. Without one the sender is unknown.
func (s *Shard) classicHost(id string) (classicHost, error) {
	switch g := s.groups[id]; {
	case g != nil && g.consumer != nil && !g.consumer.share:
		return g.consumer, nil
	case g != nil && g.classic != nil:
		return g.classic, nil
	}
	return nil, kerr.UnknownMemberID
}

// syncRequest is a SyncGroup that owns its bytes.
type syncRequest struct {
	kmsg.SyncGroupRequest
	assignments map[string][]byte
}

func (r *syncRequest) checkProtocol(protocolType, name string) error {
	if r.ProtocolType != nil && *r.ProtocolType != protocolType || r.Protocol != nil && *r.Protocol != name {
		return kerr.InconsistentGroupProtocol
	}
	return nil
}

// Sync answers a SyncGroup, once the leader has sent the assignment and it is committed.
func (c *Coordinator) Sync(req *kmsg.SyncGroupRequest, done func(*kmsg.SyncGroupResponse)) {
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		done(&kmsg.SyncGroupResponse{Version: req.Version, ErrorCode: kerr.InconsistentGroupProtocol.Code})
		return
	}
	sync := &syncRequest{*req, make(map[string][]byte, len(req.GroupAssignment))}
	sync.GroupAssignment = nil
	for _, a := range req.GroupAssignment {
		sync.assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	submitHeld(c, sync.Group,
		func(s *Shard, reply syncReply) error {
			g, err := s.classicHost(sync.Group)
			if err != nil {
				return err
			}
			return g.sync(sync, reply)
		},
		func(err error) *kmsg.SyncGroupResponse {
			return &kmsg.SyncGroupResponse{ErrorCode: protocol.CodeOf(err)}
		},
		func(resp *kmsg.SyncGroupResponse) {
			resp.Version = sync.Version
			done(resp)
		})
}

func (c *classicGroup) sync(req *syncRequest, reply syncReply) error {
	m, err := c.currentMember(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	if err := req.checkProtocol(c.protocolType, c.protocol); err != nil {
		return err
	}
	if c.state == preparingRebalance {
		return kerr.RebalanceInProgress
	}
	if c.setOwesSync(m, false); c.unsynced == 0 {
		c.deadline.Stop()
	}
	m.answerSync(nil, kerr.RebalanceInProgress) // an earlier attempt that the client gave up on
	m.sync = reply
	if c.state == stable {
		m.answerSync(c.syncResponse(m), nil)
	} else if m.id == c.leader {
		c.proposeAssignment(req.assignments)
	}
	return nil
}

// completeRebalance stores the leader's assignment and hands it out.
func (c *classicGroup) completeRebalance(assignments map[string][]byte) {
	record, growth := c.record(), 0
	for i := range record.Members {
		saved := &record.Members[i]
		growth += len(assignments[saved.MemberID]) - len(saved.Assignment)
		saved.Assignment = assignments[saved.MemberID]
	}
	err := c.shard.admitChange(growth, kerr.GroupMaxSizeReached)
	if err == nil {
		err = c.store(record)
	}
	for _, saved := range record.Members {
		m := c.members[saved.MemberID]
		if err == nil {
			c.assign(m, saved.Assignment)
		}
		m.answerSync(c.syncResponse(m), err)
	}
	if err != nil {
		c.rebalance("the assignment could not be stored")
		return
	}
	c.enter(stable)
}

func (c *classicGroup) syncResponse(m *classicMember) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ProtocolType: new(c.protocolType), Protocol: new(c.protocol), MemberAssignment: m.assignment}
}

// Heartbeat keeps a classic member's session alive.
func (c *Coordinator) Heartbeat(req *kmsg.HeartbeatRequest, done func(*kmsg.HeartbeatResponse)) {
	c.submitNamed(req.Group, func(s *Shard) error {
		g, err := s.classicHost(req.Group)
		if err != nil {
			return err
		}
		return g.heartbeatClassic(req)
	}, func(err error) {
		resp := &kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err)}
		if resp.ErrorCode == kerr.CoordinatorLoadInProgress.Code {
			resp.ErrorCode = 0 // older clients cannot handle it here, and loading renews every session
		}
		done(resp)
	})
}

func (c *classicGroup) heartbeatClassic(req *kmsg.HeartbeatRequest) error {
	m, err := c.currentMember(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	m.keepAlive()
	if c.state == preparingRebalance {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes members, named by member ID, instance ID or both.
func (c *Coordinator) Leave(req *kmsg.LeaveGroupRequest, done func(*kmsg.LeaveGroupResponse)) {
	resp := &kmsg.LeaveGroupResponse{Version: req.Version}
	if req.Version < 3 {
		resp.Members = []kmsg.LeaveGroupResponseMember{{MemberID: req.MemberID}}
	}
	for _, m := range req.Members {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	c.submitNamed(req.Group, func(s *Shard) error {
		g, err := s.classicHost(req.Group)
		if err == nil {
			return g.leave(resp.Members)
		}
		for i := range resp.Members {
			resp.Members[i].ErrorCode = protocol.CodeOf(err)
		}
		return nil
	}, func(err error) {
		if err != nil {
			resp.Members, resp.ErrorCode = nil, protocol.CodeOf(err)
		} else if resp.Version < 3 {
			resp.ErrorCode = resp.Members[0].ErrorCode
		}
		done(resp)
	})
}

func (c *classicGroup) leave(members []kmsg.LeaveGroupResponseMember) error {
	before := len(c.members)
	for i, leaver := range members {
		if c.withdraw(leaver.MemberID) {
			continue
		}
		m, err := findLeaver(c.members, c.instances, leaver)
		if members[i].ErrorCode = protocol.CodeOf(err); err == nil {
			c.remove(m, kerr.UnknownMemberID)
		}
	}
	if len(c.members) < before {
		c.rebalance("a member left")
	}
	c.completeJoinIfReady()
	return nil
}
