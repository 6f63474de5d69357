// Package history judges what clients saw of a cluster. It knows nothing of weir or of the
// simulator, so a test of real processes can use it too.
//
// Clients note each write, acknowledgement, read and outcome as it happens; Check then looks for a
// record or committed offset that was lost, duplicated, reordered or shown when it should not be.
package history

import (
	"errors"
	"fmt"
	"sync"
)

// The kinds of violation.
var (
	ErrLost        = errors.New("record lost")
	ErrDuplicated  = errors.New("record duplicated")
	ErrReordered   = errors.New("records reordered")
	ErrTwoValues   = errors.New("offset with two values")
	ErrInvented    = errors.New("record that nobody wrote")
	ErrUncommitted = errors.New("aborted or open transaction visible")
	ErrResurrected = errors.New("superseded value is a key's last")
	ErrOffsetLost  = errors.New("committed offset lost")
)

// Policy says which records a partition may drop.
type Policy int

const (
	// Keep drops nothing.
	Keep Policy = iota
	// Expire may move its start, and with it forget what would recognise a retry.
	Expire
	// Compact may drop tombstones, and records that a later one with the same key supersedes.
	Compact
	// Opaque is written by others than the clients. Its readers need only agree.
	Opaque
)

// Record is what an offset holds. The values written to a partition are all different, except that
// an empty one is a tombstone.
type Record struct {
	Offset     int64
	Key, Value string
}

// Write is one record that a client has sent.
type Write struct {
	Key, Value string
	// Producer names the writes whose order must be kept. It is empty if there is no such promise.
	Producer string
	Txn      *Txn // nil outside a transaction

	partition *partition
	offset    int64 // -1 until acknowledged or read
}

// Txn is one transaction. Its zero value is open.
type Txn struct {
	mayCommit bool
	committed bool // its commit was acknowledged, or a reader saw one of its records
}

// Read says that a partition holds just these records from From up to Upto.
type Read struct {
	Reader        string
	From, Upto    int64
	ReadCommitted bool
	Records       []Record
	// Whole means that this is a whole log at rest, read committed, which no write is still to reach.
	Whole bool
}

// History is safe for concurrent use.
type History struct {
	mu         sync.Mutex
	partitions map[string]*partition
	groups     map[string][]*Commit
	violation  error // the first found while noting
}

type partition struct {
	name    string
	policy  Policy
	writes  []*Write // in the order sent
	byValue map[string]*Write
	known   map[int64]Record
	reads   []Read
	// lastRepeated is the highest offset, or -1, that must have expired because its record came again.
	lastRepeated int64
}

// New returns the empty history of these partitions.
func New(policies map[string]Policy) *History {
	h := &History{partitions: map[string]*partition{}, groups: map[string][]*Commit{}}
	for name, policy := range policies {
		h.partitions[name] = &partition{name: name, policy: policy, lastRepeated: -1, byValue: map[string]*Write{}, known: map[int64]Record{}}
	}
	return h
}

// Sending notes a write before its first attempt.
func (h *History) Sending(partition string, w Write) *Write {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.partitions[partition]
	w.partition, w.offset = p, -1
	p.writes = append(p.writes, &w)
	if w.Value != "" {
		p.byValue[w.Value] = &w
	}
	return &w
}

// Acknowledged notes the promise that w is at offset.
func (h *History) Acknowledged(w *Write, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.note(w.partition.place(w, Record{offset, w.Key, w.Value}))
}

// Committing notes that the commit of t is about to be asked for.
func (h *History) Committing(t *Txn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.mayCommit = true
}

// Committed notes that the commit of t was acknowledged.
func (h *History) Committed(t *Txn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.committed = true
}

// Saw notes a read.
func (h *History) Saw(partition string, read Read) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.partitions[partition]
	p.reads = append(p.reads, read)
	next := read.From
	for _, r := range read.Records {
		if r.Offset < next {
			h.note(p.errorf(ErrReordered, "%s got offset %d when it expected %d or later", read.Reader, r.Offset, next))
		}
		next = r.Offset + 1
		h.note(p.saw(&read, r))
	}
}

func (p *partition) saw(read *Read, r Record) error {
	w := p.byValue[r.Value]
	if p.policy != Opaque && r.Value != "" && (w == nil || w.Key != r.Key) {
		return p.errorf(ErrInvented, "%s read %v", read.Reader, r)
	}
	if w != nil && w.Txn != nil && read.ReadCommitted {
		if !w.Txn.mayCommit {
			return p.errorf(ErrUncommitted, "%s read %v", read.Reader, r)
		}
		w.Txn.committed = true
	}
	return p.place(w, r)
}

// place fixes what an offset holds. w is nil if the record does not tell which write it is.
func (p *partition) place(w *Write, r Record) error {
	if earlier, ok := p.known[r.Offset]; ok && earlier != r {
		return p.errorf(ErrTwoValues, "%v, and then %v", earlier, r)
	}
	p.known[r.Offset] = r
	if w == nil {
		return nil
	}
	if w.offset >= 0 && w.offset != r.Offset {
		if p.policy == Expire {
			p.lastRepeated = max(p.lastRepeated, min(w.offset, r.Offset))
			return nil
		}
		return p.errorf(ErrDuplicated, "%v is also at offset %d", r, w.offset)
	}
	w.offset = r.Offset
	return nil
}

func (h *History) note(violation error) {
	if h.violation == nil {
		h.violation = violation
	}
}

// Err returns the first violation that was plain as soon as it was noted.
func (h *History) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.violation
}

func (p *partition) errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w in %s: %s", kind, p.name, fmt.Sprintf(format, args...))
}

func (r Record) String() string {
	return fmt.Sprintf("%.24q=%.24q at offset %d", r.Key, r.Value, r.Offset)
}
