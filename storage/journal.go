package storage

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
)

// The records of the journal. Each is one change to one log.
const (
	recordCreate    recordKind = iota + 1 // the log's label
	recordAppend                          // a batch
	recordRoll                            // nothing
	recordTruncate                        // the offset to cut at
	recordStart                           // the new log start
	recordWatermark                       // the new high watermark
	recordReset                           // the offset to continue at
	recordFiller                          // zeros: it aligns the next record, or gives an incarnation to a log that moves here
	recordDelete                          // 1 to set the log aside, else 0
)

// urgency is what a record asks of the group commit.
type urgency int8

const (
	lazily  urgency = iota // go with the next commit or checkpoint
	written                // start a commit
	synced                 // start a commit that syncs
)

// journal orders the changes to the logs of one directory. A position counts bytes since the
// directory was made, and never falls.
type journal struct {
	relaxed      atomic.Bool // see frameHeader
	tail         *tail
	wake         chan struct{} // tells the committer that a group is waiting
	alignedBytes int64
	// copying counts the batches that are still being copied into the open group, and into the one before it.
	copying [2]sync.WaitGroup

	mu       sync.Mutex
	position int64  // of the next byte
	room     []byte // the tail's memory at position, up to the end of its chunk
	open     group
	groups   int64 // the number of the open group, from 1
	// changed holds the logs with records since the last checkpoint began, and doomed those
	// whose files have yet to go.
	changed     []*Log
	doomed      []*Log
	checkpoints int64 // the number of the next checkpoint, from 1
	// stirred holds the logs whose records or settings have changed since retention last looked.
	stirred []*Log
}

// group is what one commit makes durable: a frame, and those who wait for it.
type group struct {
	start, end int64 // equal if there are no records; end is set when the group closes
	urgency    urgency
	relaxed    bool // set when the group closes, so that the mark of any checkpoint that passes it says so too
	logs       []progress
	waiters    []func(error)
	summed     []summedRun
}

// progress is how far a log is synced once its group commits.
type progress struct {
	log  *Log
	end  int64
	cuts int64
}

// journalMarks is the journal's bookkeeping in each log, guarded by the journal's lock.
type journalMarks struct {
	group, checkpoint int64 // the last of each that lists the log
	slot              int   // in the group's logs
	stirred           bool
}

func newJournal(limits Limits) *journal {
	return &journal{tail: newTail(limits.ChunkBytes), wake: make(chan struct{}, 1), alignedBytes: limits.AlignedBytes, groups: 1, checkpoints: 1}
}

// add records a change to l, whose lock the caller holds, and sets l.position to the record's end.
// Once the group commits, l is synced up to offset end; -1 leaves that alone.
func (j *journal) add(l *Log, kind recordKind, payload []byte, u urgency, end int64) {
	j.mu.Lock()
	if j.position == j.open.start {
		j.put(zeros[:frameHeaderSize])
	}
	switch {
	case kind == recordCreate || kind == recordFiller:
		l.incarnation = j.position
	case kind == recordAppend && int64(len(payload)) >= j.alignedBytes:
		j.alignWith(l.active().size)
	}
	header := record{kind, l.incarnation, payload}.header()
	j.put(header[:])
	if kind != recordAppend || len(payload) < minSummedBytes {
		j.put(payload)
	} else {
		// Other writers need not wait while a large batch is copied. The log's lock hides it from readers.
		copying, b := j.copyingOf(j.groups), protocol.Batch(payload)
		copying.Add(1)
		defer copying.Done()
		defer j.tail.overwrite(payload, j.position)
		j.advance(len(payload), nil)
		j.open.summed = append(j.open.summed, summedRun{j.position - int64(len(b.Checksummed())), j.position, b.Checksum()})
	}
	l.position = j.position
	j.markChanged(l)
	if end >= 0 {
		if l.marks.group != j.groups {
			l.marks.group, l.marks.slot = j.groups, len(j.open.logs)
			j.open.logs = append(j.open.logs, progress{log: l})
		}
		p := &j.open.logs[l.marks.slot]
		p.end, p.cuts = end, l.cuts
	}
	j.urgeAndUnlock(u)
}

var zeros [blockSize]byte

// alignWith gives the next record's payload the place within a block that it will have in its segment,
// so that the disk can take it from the tail without a copy.
func (j *journal) alignWith(filePosition int64) {
	gap := (filePosition - j.position - 2*recordHeaderSize) & (blockSize - 1)
	header := record{kind: recordFiller, payload: zeros[:gap]}.header()
	j.put(header[:])
	j.put(zeros[:gap])
}

func (j *journal) put(data []byte) { j.advance(len(data), data) }

// advance takes the next n bytes of the tail, and fills them from data unless that is nil.
func (j *journal) advance(n int, data []byte) {
	for n > 0 {
		if len(j.room) == 0 {
			j.room = j.tail.extend(j.position)
		}
		taken := min(n, len(j.room))
		data = data[copy(j.room, data):]
		n, j.room, j.position = n-taken, j.room[taken:], j.position+int64(taken)
	}
}

func (j *journal) copyingOf(group int64) *sync.WaitGroup { return &j.copying[group%2] }

func (j *journal) markStirred(l *Log) {
	if !l.marks.stirred {
		l.marks.stirred, j.stirred = true, append(j.stirred, l)
	}
}

// stir has retention look at l in its next pass.
func (j *journal) stir(l *Log) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.markStirred(l)
}

func (j *journal) takeStirred() []*Log {
	j.mu.Lock()
	defer j.mu.Unlock()
	stirred := j.stirred
	j.stirred = nil
	for _, l := range stirred {
		l.marks.stirred = false
	}
	return stirred
}

func (j *journal) markChanged(l *Log) {
	j.markStirred(l)
	if l.marks.checkpoint != j.checkpoints {
		l.marks.checkpoint = j.checkpoints
		j.changed = append(j.changed, l)
	}
}

// touch has the next checkpoint save l.
func (j *journal) touch(l *Log) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.markChanged(l)
}

// disown forgets a log that moves to another directory.
func (j *journal) disown(l *Log) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.changed = slices.DeleteFunc(j.changed, func(other *Log) bool { return other == l })
	j.stirred = slices.DeleteFunc(j.stirred, func(other *Log) bool { return other == l })
	l.marks = journalMarks{}
}

// backlog is the work that a journal has for the segment files, at one moment.
type backlog struct {
	groupStart, position int64
	changed, doomed      []*Log
}

// takeBacklog hands over the doomed logs. For a checkpoint it also starts a new list of changed ones.
func (j *journal) takeBacklog(checkpoint bool) backlog {
	j.mu.Lock()
	defer j.mu.Unlock()
	b := backlog{j.open.start, j.position, j.changed, j.doomed}
	j.doomed = nil
	if checkpoint {
		j.changed = nil
		j.checkpoints++
	}
	return b
}

func (j *journal) changedLogs() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.changed)
}

// doom queues the removal of l's files.
func (j *journal) doom(l *Log) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.doomed = append(j.doomed, l)
}

// await has done called once everything recorded so far is synced.
func (j *journal) await(done func(error)) {
	j.mu.Lock()
	j.open.waiters = append(j.open.waiters, done)
	j.urgeAndUnlock(synced)
}

func (j *journal) urgeAndUnlock(u urgency) {
	first := j.open.urgency == lazily && u > lazily
	j.open.urgency = max(j.open.urgency, u)
	j.mu.Unlock()
	if first {
		async.Wake(j.wake)
	}
}

// closeGroup ends the open group if it is at least as urgent as u, and waits until all its bytes are in the tail.
// The next one reuses spare. Calls do not overlap.
func (j *journal) closeGroup(u urgency, spare []progress) (g group, ok bool) {
	j.mu.Lock()
	if j.open.urgency < u {
		j.mu.Unlock()
		return group{}, false
	}
	defer j.copyingOf(j.groups).Wait()
	defer j.mu.Unlock()
	g = j.open
	g.end, g.relaxed = j.position, j.relaxed.Load()
	padding := alignUp(g.end) - g.end
	clear(j.room[:padding])
	j.room, j.position = j.room[padding:], j.position+padding
	j.open = group{start: j.position, logs: spare[:0]}
	j.groups++
	return g, true
}

// positions returns where the open group starts, and where the next byte goes.
func (j *journal) positions() (groupStart, next int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.open.start, j.position
}

// continueAt moves an empty journal to a block boundary.
func (j *journal) continueAt(position int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.position, j.open.start, j.room = position, position, nil
}
