package history

import "fmt"

// Commit is one attempt to commit an offset. Each register, which is a group's offset for one
// partition, has one client, which does one thing at a time and never commits an offset twice.
type Commit struct {
	offset       int64
	txn          *Txn
	acknowledged bool
	fetched      bool // this is no commit, but the answer to a fetch
}

// CommittingOffset notes an attempt before it is sent. txn is nil outside a transaction.
func (h *History) CommittingOffset(register string, offset int64, txn *Txn) *Commit {
	return h.addCommit(register, &Commit{offset: offset, txn: txn})
}

// CommittedOffset notes that an attempt was acknowledged.
func (h *History) CommittedOffset(c *Commit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c.acknowledged = true
}

// FetchedOffset notes the stable offset, or -1, that was fetched with no transaction undecided.
func (h *History) FetchedOffset(register string, offset int64) {
	h.addCommit(register, &Commit{offset: offset, fetched: true})
}

func (h *History) addCommit(register string, c *Commit) *Commit {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.groups[register] = append(h.groups[register], c)
	return c
}

// checkCommits lets an unanswered commit take effect at any later time, once.
func checkCommits(register string, commits []*Commit) error {
	current, unanswered := int64(-1), map[int64]bool{}
	for _, c := range commits {
		switch {
		case c.fetched && c.offset != current && !unanswered[c.offset]:
			return fmt.Errorf("%w in %s: fetched %d after %d was committed", ErrOffsetLost, register, c.offset, current)
		case c.txn != nil && !c.txn.committed:
		case c.fetched, c.acknowledged:
			current = c.offset
			delete(unanswered, current)
		default:
			unanswered[c.offset] = true
		}
	}
	return nil
}
