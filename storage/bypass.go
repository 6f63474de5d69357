package storage

import (
	"slices"
	"time"
)

// Writing bulk data twice is cheaper than syncing many files, unless the disk's bandwidth is what
// limits it. Then a group is committed by a checkpoint instead, and never touches the journal.
const (
	// bulkBytes is the least that a group must hold, in all and for each changed log.
	bulkBytes       = 256 << 10
	bulkBytesPerLog = 32 << 10
	// A checkpoint costs two more rounds of syncs than the journal, and about this much besides.
	bypassOverhead = 3 * time.Millisecond
	// remeasureEvery is how many groups bypass the journal before one measures it again.
	remeasureEvery = 64
)

// diskSpeed is what commits through the journal have shown of the disk. It goes by the best times,
// since a busy processor makes any one commit look slow.
type diskSpeed struct {
	latency  time.Duration     // of the quickest commit
	perMiB   [32]time.Duration // beyond that, of the latest bulk commits
	samples  int
	bypassed int // groups since the last sample
}

func (s *diskSpeed) observe(bytes int64, took time.Duration) {
	if s.latency == 0 || took < s.latency {
		s.latency = took
	}
	if bytes >= bulkBytes {
		s.perMiB[s.samples%len(s.perMiB)] = (took - s.latency) << 10 / time.Duration(bytes>>10)
		s.samples, s.bypassed = s.samples+1, 0
	}
}

// favoursBypass reports whether the journal's copy of a group would take longer than a checkpoint adds.
func (s *diskSpeed) favoursBypass(bytes int64) bool {
	if bytes < bulkBytes || s.bypassed >= remeasureEvery {
		return false
	}
	return slices.Min(s.perMiB[:])*time.Duration(bytes>>10)>>10 > 2*s.latency+bypassOverhead
}

// bypassJournal makes a closed group durable by a checkpoint, if that is the quicker way.
func (d *dir) bypassJournal(g group) (done bool, err error) {
	speed, bytes := &d.committer.speed, g.end-g.start
	if g.urgency != synced || !speed.favoursBypass(bytes) || bytes < int64(d.journal.changedLogs())*bulkBytesPerLog || !d.io.TryLock() {
		return false, nil
	}
	speed.bypassed++
	return true, d.runAndUnlock(func() error { return d.checkpoint(false) })
}
