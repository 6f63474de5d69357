package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/vfs"
)

// A commit that finds the journal full takes the lock on the directory's files. With slow
// checkpoints the journal has slowJournalBytes, which commitsInJournal cannot fill.
const (
	slowJournalBytes = 2 << 20
	commitsInJournal = 150
)

// diskState is how a process's disk behaves, and who is in the middle of using it.
//
// Some disk operations take time, in which the rest of the process runs. A task that waits there
// holds real locks, so whatever needs the same ones must first wait for it.
type diskState struct {
	committer, cleaning          *task
	committing                   bool
	maintainer                   *task // set while it holds the lock on the directories' files
	commits, checkpointedCommits int

	doom           ending // how the process ends when its disk stops
	lastActivity   string
	failAt         int    // counts down to the change that the disk refuses
	unreadable     string // a log directory in which everything fails
	diskFailed     bool
	diskHangsUntil time.Duration
}

// stopWithin ends the process in the middle of one of its next changes to the disk.
func (p *process) stopWithin(changes int) {
	p.doom = pick(p.simulation, killed, p.shape.harshestStop(), p.shape.harshestStop())
	p.node.disk.StopAt(1 + p.random.IntN(changes))
}

// perhapsStopWithin aims at work that is too brief for a stop at a random time to hit.
func (p *process) perhapsStopWithin(chance float64, changes int) {
	if p.faulty && p.chance(chance) {
		p.stopWithin(changes)
	}
}

// loseDirectory starts the process without one of its disks, which is back for the next.
func (p *process) loseDirectory(dir string) {
	p.unreadable, p.diskFailed = dir, true
	p.after(p.lasting("start without a directory"), func() { p.node.stop(killed, 0) })
	p.notef("%s is unreadable", dir)
}

func (p *process) beforeDiskOperation(op vfs.Op, path string) error {
	if !p.takeTime(op, path) {
		return vfs.ErrStopped
	}
	if p.running != nil && !p.node.disk.Stopped() {
		p.lastActivity = cmp.Or(p.running.activity, "a request")
	}
	if p.unreadable != "" && strings.HasPrefix(path, p.unreadable) {
		return syscall.EIO
	}
	if op == vfs.OpRead || p.failAt == 0 {
		return nil
	}
	if p.failAt--; p.failAt > 0 {
		return nil
	}
	p.notef("the disk fails to %s %s", op, path)
	p.counts["disk error"]++
	p.diskFailed = true
	return syscall.EIO
}

// takeTime returns false if the simulation ended meanwhile.
func (p *process) takeTime(op vfs.Op, path string) bool {
	switch t := p.running; {
	case p.dead, t == nil:
	case t == p.committer && op == vfs.OpSync && strings.HasSuffix(path, "/weir.journal"):
		return t.park(max(p.between(0, p.shape.syncLatency), p.diskHangsUntil-p.now), nil)
	case t == p.maintainer && p.shape.slowCheckpoints && (op == vfs.OpSync || op == vfs.OpWrite && filepath.Ext(path) == ".log"):
		return t.park(p.between(0, 20*time.Millisecond), nil)
	case t == p.cleaning && op == vfs.OpSync && filepath.Ext(path) == ".swap":
		return p.yieldFiles(t, 100*time.Millisecond)
	}
	return true
}

func (p *process) filesFree() bool { return p.maintainer == nil }

// yieldFiles lets others run for a while. It returns false if the simulation ended meanwhile.
func (p *process) yieldFiles(t *task, longest time.Duration) bool {
	return t.park(p.between(0, longest), nil) && t.park(forever, p.filesFree)
}

func (p *process) commit(t *task) {
	t.activity = "a commit"
	for wanted := p.store.TakeCommitSignal; ; {
		t.await(wanted)
		t.sleep(p.between(0, time.Millisecond))
		wanted()
		if p.commits-p.checkpointedCommits > commitsInJournal {
			t.await(p.filesFree)
		}
		changes := p.node.disk.Changes()
		p.committing = true
		p.store.Commit()
		p.committing = false
		if p.node.disk.Changes() != changes {
			p.commits++
		}
	}
}

func (p *process) maintain(t *task) {
	p.withFiles(t, p.store.Maintain)
	if p.shape.slowCheckpoints {
		p.checkpoint(t)
	}
}

func (p *process) checkpoint(t *task) {
	p.withFiles(t, func() {
		covered := p.commits
		p.expectOfDisk(p.store.Checkpoint())
		p.checkpointedCommits = covered
	})
}

func (p *process) withFiles(t *task, use func()) {
	t.activity = "a checkpoint, flush or retention"
	t.await(p.filesFree)
	p.maintainer, t.holdsLock = t, true
	use()
	p.maintainer, t.holdsLock = nil, false
}

// expectOfDisk fails the run on an error that no fault explains.
func (p *process) expectOfDisk(err error) {
	if err != nil && p.alive() && !p.diskFailed {
		p.fail(fmt.Errorf("storage failed on node %d, whose disk is sound: %w", p.id, err))
	}
}

func (p *process) expectOfLog(log *storage.Log) {
	if !p.rots() || !log.Damaged() {
		p.expectOfDisk(log.Err())
	}
}

// checkDirectories stops a node that has lost every disk.
func (p *process) checkDirectories() {
	for _, l := range p.store.Logs() {
		p.expectOfLog(l)
	}
	if p.alive() && !slices.ContainsFunc(p.store.Dirs(), func(dir storage.DirInfo) bool { return dir.Err == nil }) {
		p.node.stop(exited, p.node.downtime())
	}
}

func (p *process) clean(t *task) {
	t.activity = "a compaction"
	for {
		t.sleep(p.between(300*time.Millisecond, 2*time.Second))
		p.perhapsStopWithin(0.03, 30)
		if t.await(p.filesFree); p.cleaner.Clean(context.Background()) {
			p.counts["compaction"]++
		}
	}
}

func (p *process) cleanedElsewhere(_ context.Context, id protocol.PartitionID, offset int64) bool {
	state := p.image.Partition(id)
	if state == nil {
		return false
	}
	all := true
	for _, replica := range state.Replicas {
		if replica != p.id {
			cleaned, err := call(p.cleaning, replica, requestTimeout, func(_ *task, other *process) (int64, error) { return other.cleaner.Reach(id, offset), nil })
			all = all && err == nil && cleaned >= offset
		}
	}
	p.cleaning.await(p.filesFree)
	return all
}

// move takes a log to another directory, while the process goes on using it.
func (p *process) move(t *task, log *storage.Log, dir string) {
	t.activity = "a move"
	t.await(p.filesFree)
	err := p.store.Move(context.Background(), log, dir, func(_ context.Context, bytes int) error {
		if bytes > 0 && !p.yieldFiles(t, 30*time.Millisecond) {
			return vfs.ErrStopped
		}
		return nil
	})
	p.notef("moved %s to %s: %v", log.Name(), log.Dir(), err)
	if err == nil {
		p.counts["log moved between directories"]++
	} else if !errors.Is(err, kerr.ReassignmentInProgress) && log.Err() == nil && !p.rots() && p.counts["full disk"] == 0 {
		p.expectOfDisk(err)
	}
}
