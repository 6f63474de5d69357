package history

import "fmt"

// Owner is a member of a group, in one generation or member epoch.
type Owner struct {
	Member     string
	Generation int32
}

// ownership is who has been given one partition of one group.
type ownership struct {
	members map[int32]string // by generation
	latest  Owner
}

// MemberCommit is a member's attempt to commit an offset.
type MemberCommit struct {
	register string
	by       Owner
	// successor is set if another member had been given the partition before the attempt began.
	successor Owner
}

// Assigned notes that a member was told that it owns a register's partition.
func (h *History) Assigned(register string, to Owner) {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := h.owners[register]
	if o == nil {
		o = &ownership{members: map[int32]string{}, latest: to}
		h.owners[register] = o
	}
	if other, ok := o.members[to.Generation]; ok && other != to.Member {
		h.note(fmt.Errorf("%w in %s: %+v and %s", ErrTwoOwners, register, to, other))
	}
	if o.members[to.Generation] = to.Member; to.Generation > o.latest.Generation {
		o.latest = to
	}
}

// CommittingAs notes, before it is sent, a commit by a member that was Assigned the partition.
func (h *History) CommittingAs(register string, by Owner) MemberCommit {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := MemberCommit{register: register, by: by}
	if latest := h.owners[register].latest; latest.Member != by.Member && latest.Generation > by.Generation {
		c.successor = latest
	}
	return c
}

// CommittedAs notes that a member's commit was acknowledged.
func (h *History) CommittedAs(c MemberCommit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.successor != (Owner{}) {
		h.note(fmt.Errorf("%w in %s: %+v committed after %+v took over", ErrTwoOwners, c.register, c.by, c.successor))
	}
}
