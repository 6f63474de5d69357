// Package history judges what clients saw of a cluster. It knows nothing of weir or of the
// simulator, so a test of real processes can use it too.
//
// Clients note each write, acknowledgement, read and outcome as it happens; Check then looks for a
// record or committed offset that was lost, duplicated, reordered or shown when it should not be.
// Memory grows with the writes and the gaps in reads, not with the records read.
package history

import (
	"errors"
	"fmt"
	"strings"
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
	ErrStuck       = errors.New("last stable offset stuck")
	ErrDiverged    = errors.New("replicas end differently")
	ErrTwoOwners   = errors.New("partition with two owners")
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

	partition *partition // nil if this only stands for a record that was read
	offset    int64      // -1 until acknowledged or read
	promised  bool       // acknowledged without an offset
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

// Ends is how far one replica lets readers go.
type Ends struct {
	Replica                   string
	LastStable, HighWatermark int64
}

// History is safe for concurrent use.
type History struct {
	mu         sync.Mutex
	partitions map[string]*partition
	groups     map[string][]*Commit
	owners     map[string]*ownership
	violation  error // the first found while noting
}

type partition struct {
	name    string
	policy  Policy
	writes  []*Write // in the order sent
	byValue map[string]*Write
	known   offsetTable
	reads   []pastRead
	// lastRepeated is the highest offset, or -1, that must have expired because its record came again.
	lastRepeated int64
}

// pastRead is a Read with the offsets of its records in place of the records.
type pastRead struct {
	Read
	shown []run
}

// run is the offsets from first up to end.
type run struct{ first, end int64 }

// New returns the empty history of these partitions.
func New(policies map[string]Policy) *History {
	h := &History{partitions: map[string]*partition{}, groups: map[string][]*Commit{}, owners: map[string]*ownership{}}
	for name, policy := range policies {
		h.Add(name, policy)
	}
	return h
}

// Add makes room for another partition. Each life of a topic needs a name of its own.
func (h *History) Add(name string, policy Policy) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.partitions[name] = &partition{name: name, policy: policy, lastRepeated: -1, byValue: map[string]*Write{}}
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

// Acknowledged notes the promise that w is at offset, or with -1 that it is somewhere.
func (h *History) Acknowledged(w *Write, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if offset < 0 {
		w.promised = true
		return
	}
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

// Saw notes a read. It keeps neither read.Records nor the memory of their strings.
func (h *History) Saw(partition string, read Read) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.partitions[partition]
	var shown []run
	next := read.From
	for _, r := range read.Records {
		if r.Offset < next {
			h.note(p.errorf(ErrReordered, "%s got offset %d when it expected %d or later", read.Reader, r.Offset, next))
		}
		if len(shown) == 0 || r.Offset != next {
			shown = append(shown, run{first: r.Offset})
		}
		next = r.Offset + 1
		shown[len(shown)-1].end = next
		h.note(p.saw(&read, r))
	}
	read.Records = nil
	p.reads = append(p.reads, pastRead{read, shown})
}

// Settled notes where a partition's replicas end once writes have stopped and every transaction has
// had the time to end.
func (h *History) Settled(partition string, replicas ...Ends) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.partitions[partition]
	for _, ends := range replicas {
		if ends.LastStable != ends.HighWatermark {
			h.note(p.errorf(ErrStuck, "%+v", ends))
		} else if ends.HighWatermark != replicas[0].HighWatermark {
			h.note(p.errorf(ErrDiverged, "%+v and %+v", replicas[0], ends))
		}
	}
}

func (p *partition) saw(read *Read, r Record) error {
	w := *p.known.at(r.Offset)
	if w == nil || w.partition == nil || w.Value != r.Value {
		w = p.byValue[r.Value]
	}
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
	known := p.known.at(r.Offset)
	if earlier := *known; earlier != nil && (earlier.Key != r.Key || earlier.Value != r.Value) {
		return p.errorf(ErrTwoValues, "%v, and then %v", p.recordAt(r.Offset), r)
	}
	if w == nil {
		if *known == nil {
			*known = &Write{Key: strings.Clone(r.Key), Value: strings.Clone(r.Value)}
		}
		return nil
	}
	*known = w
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

func (p *partition) recordAt(offset int64) Record {
	w := *p.known.at(offset)
	return Record{offset, w.Key, w.Value}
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
