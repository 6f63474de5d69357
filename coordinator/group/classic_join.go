package group

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// newMemberTimeout bounds a first JoinGroup. Clients that give up and retry leave a member behind each time.
const newMemberTimeout = 5 * time.Minute

// joinRequest is a JoinGroup that owns its bytes.
type joinRequest struct {
	classicProfile
	version      int16
	group        string
	memberID     string
	instanceID   *string
	protocolType string
}

// mustConfirmID reports whether a new member is first given its ID and asked to come back with it (KIP-394).
func (r *joinRequest) mustConfirmID() bool {
	return r.memberID == "" && r.instanceID == nil && r.version >= 4
}

func (r *joinRequest) idPrefix() string { return cmp.Or(textOf(r.instanceID), r.client.ID) }

func joinRefusal(memberID string, err error) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: protocol.CodeOf(err), Generation: -1, MemberID: memberID}
}

// Join answers a JoinGroup, once the join phase of the rebalance is over.
func (c *Coordinator) Join(client Client, req *kmsg.JoinGroupRequest, done func(*kmsg.JoinGroupResponse)) {
	join := &joinRequest{
		classicProfile{client, req.SessionTimeoutMillis, req.RebalanceTimeoutMillis, copyProtocols(req.Protocols)},
		req.Version, req.Group, req.MemberID, req.InstanceID, req.ProtocolType,
	}
	if req.Version == 0 {
		join.rebalanceTimeoutMs = join.sessionTimeoutMs
	}
	submitHeld(c, join.group,
		func(s *Shard, reply joinReply) error { return s.join(join, reply) },
		func(err error) *kmsg.JoinGroupResponse {
			if errors.Is(err, kerr.GroupMaxSizeReached) {
				return joinRefusal("", err)
			}
			return joinRefusal(join.memberID, err)
		},
		func(resp *kmsg.JoinGroupResponse) {
			resp.Version = join.version
			done(resp)
		})
}

func (s *Shard) join(req *joinRequest, reply joinReply) error {
	if err := s.checkJoin(req); err != nil {
		return err
	}
	g := s.groups[req.group]
	if g.isShare() {
		return kerr.InconsistentGroupProtocol
	}
	if g != nil && g.consumer != nil && !g.isEmpty() {
		return g.consumer.joinClassic(req, reply)
	}
	if g == nil || g.classic == nil {
		if req.memberID != "" {
			return kerr.UnknownMemberID
		}
		if err := s.admit(groupBytes+len(req.group)+req.size(), kerr.GroupMaxSizeReached); err != nil {
			return err
		}
		g = s.ensureGroup(req.group)
		if err := s.becomeClassic(g); err != nil {
			return err
		}
	}
	return g.classic.join(req, reply)
}

func (s *Shard) checkJoin(req *joinRequest) error {
	if session, cfg := millis(req.sessionTimeoutMs), s.config(); session < cfg.GroupMinSessionTimeout || session > cfg.GroupMaxSessionTimeout {
		return kerr.InvalidSessionTimeout
	}
	if req.protocolType == "" || len(req.protocols) == 0 {
		return kerr.InconsistentGroupProtocol
	}
	for _, p := range req.protocols {
		if err := checkLengths(p.Name); err != nil {
			return err
		}
	}
	return checkLengths(req.memberID, textOf(req.instanceID), req.protocolType)
}

func (c *classicGroup) join(req *joinRequest, reply joinReply) error {
	m := c.members[req.memberID]
	if req.memberID == "" && req.instanceID != nil {
		m = c.instances[*req.instanceID]
	}
	if err := c.makeRoom(m, req); err != nil {
		return err
	}
	if _, shared := req.protocols.firstShared(c.support, len(c.members)); c.state != empty && (!shared || req.protocolType != c.protocolType) {
		return kerr.InconsistentGroupProtocol
	}
	if req.memberID == "" && m == nil {
		c.crowd.arrive(c.shard.host.Now())
	}
	switch {
	case req.mustConfirmID():
		reply(joinRefusal(c.issue(req), kerr.MemberIDRequired), nil)
	case req.memberID == "" && m != nil:
		return c.replaceStatic(m, req, reply)
	case req.memberID == "":
		c.welcome(c.shard.newMemberID(req.idPrefix()), req, reply)
	case req.instanceID == nil && c.withdraw(req.memberID):
		c.welcome(req.memberID, req, reply)
	default:
		return c.rejoin(req, reply)
	}
	return nil
}

// makeRoom applies the limits on size. m is nil for a newcomer.
func (c *classicGroup) makeRoom(m *classicMember, req *joinRequest) error {
	limit := c.shard.config().GroupMaxSize
	full := m == nil && len(c.members) >= limit
	if c.state == preparingRebalance {
		// Places go to whoever rejoins first, which also shrinks a group that is over a lowered limit.
		full = (m == nil || m.join == nil) && c.joining >= limit
	}
	if full {
		if m != nil {
			c.evict(m, "the group is full")
		}
		return kerr.GroupMaxSizeReached
	}
	if m != nil {
		return c.shard.admitChange(req.size()-m.size(), kerr.GroupMaxSizeReached)
	}
	return c.shard.admit(req.size(), kerr.GroupMaxSizeReached)
}

// issue reserves a member ID for one session timeout. Rebalances wait for its holder until then.
func (c *classicGroup) issue(req *joinRequest) string {
	id := c.shard.newMemberID(req.idPrefix())
	expiry := c.shard.host.NewTimer(func() {
		c.withdraw(id)
		c.completeJoinIfReady()
	})
	expiry.Reset(millis(req.sessionTimeoutMs))
	c.issued[id] = expiry
	c.shard.charge(memberBytes)
	return id
}

// withdraw reports whether the ID was reserved.
func (c *classicGroup) withdraw(id string) bool {
	expiry := c.issued[id]
	if expiry != nil {
		expiry.Stop()
		delete(c.issued, id)
		c.shard.charge(-memberBytes)
	}
	return expiry != nil
}

func (c *classicGroup) welcome(id string, req *joinRequest, reply joinReply) {
	c.protocolType, c.newcomers = req.protocolType, true
	m := c.add(id, req.instanceID, req.classicProfile)
	m.isNew = true
	m.session.Reset(newMemberTimeout)
	c.holdJoin(m, reply, "a member joined")
}

func (c *classicGroup) rejoin(req *joinRequest, reply joinReply) error {
	m, err := findMember(c.members, c.instances, req.memberID, req.instanceID)
	if err != nil {
		return err
	}
	// An unchanged member has only missed its answer. A leader rejoins a stable group to have it rebalanced.
	if m.protocols.equal(req.protocols) && (c.state == completingRebalance || c.state == stable && m.id != c.leader) {
		m.keepAlive()
		reply(c.joinResponse(m), nil)
		return nil
	}
	c.update(m, req.classicProfile)
	c.holdJoin(m, reply, "a member asked for it")
	return nil
}

// replaceStatic gives a restarted static member a new ID, which fences its former self.
func (c *classicGroup) replaceStatic(m *classicMember, req *joinRequest, reply joinReply) error {
	oldID, oldProfile, oldLeader := m.id, m.classicProfile, c.leader
	c.answerJoin(m, nil, kerr.FencedInstanceID)
	m.answerSync(nil, kerr.FencedInstanceID)
	c.rename(m, c.shard.newMemberID(req.idPrefix()))
	c.update(m, req.classicProfile)
	// While a rebalance is completing, the leader is assigning partitions to the old ID.
	if c.state != stable || c.electProtocol() != c.protocol {
		c.holdJoin(m, reply, "a static member restarted")
		return nil
	}
	if err := c.store(c.record()); err != nil {
		c.rename(m, oldID)
		c.update(m, oldProfile)
		return err
	}
	m.keepAlive()
	resp := c.joinResponse(m)
	if req.version >= 9 {
		resp.SkipAssignment = m.id == c.leader
	} else {
		// An older leader cannot be told to skip the assignment, so it must not recognise itself (KIP-814).
		resp.LeaderID, resp.Members = oldLeader, nil
	}
	reply(resp, nil)
	return nil
}

func (c *classicGroup) holdJoin(m *classicMember, reply joinReply, reason string) {
	c.answerJoin(m, nil, kerr.RebalanceInProgress) // an earlier attempt that the client gave up on
	m.join = reply
	c.joining++
	c.rebalance(reason)
}

func (c *classicGroup) joinResponse(m *classicMember) *kmsg.JoinGroupResponse {
	resp := &kmsg.JoinGroupResponse{
		Generation: c.generation, ProtocolType: new(c.protocolType), Protocol: new(c.protocol), LeaderID: c.leader, MemberID: m.id,
	}
	if m.id == c.leader {
		for _, each := range sortedValues(c.members) {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: each.id, InstanceID: each.instanceID, ProtocolMetadata: each.protocols.metadata(c.protocol),
			})
		}
	}
	return resp
}
