package storage

import (
	"slices"
	"sort"
)

// epochHistory says where each leader epoch starts. Both fields ascend.
type epochHistory []epochStart

type epochStart struct {
	epoch  int32
	offset int64
	// gap counts the offsets just before it that were compacted away before this replica copied them.
	// Their epochs are unknown.
	gap int64
}

// assign notes that epoch covers offset, the end of the log. It replaces entries that contradict that.
func (h *epochHistory) assign(epoch int32, offset, gap int64) {
	keep := len(*h)
	if epoch < 0 || keep > 0 && (*h)[keep-1].epoch == epoch {
		return
	}
	for keep > 0 && ((*h)[keep-1].epoch > epoch || (*h)[keep-1].offset >= offset) {
		keep--
	}
	if *h = (*h)[:keep]; keep == 0 || (*h)[keep-1].epoch != epoch {
		*h = append(*h, epochStart{epoch, offset, gap})
	}
}

// before counts the epochs that start before offset.
func (h *epochHistory) before(offset int64) int {
	return sort.Search(len(*h), func(i int) bool { return (*h)[i].offset >= offset })
}

func (h *epochHistory) at(offset int64) int32 {
	if n := h.before(offset + 1); n > 0 {
		return (*h)[n-1].epoch
	}
	return -1
}

// around copies the epochs of [from, upto), and the one after.
func (h *epochHistory) around(from, upto int64) epochHistory {
	first := max(0, h.before(from+1)-1)
	return slices.Clone((*h)[first:max(first, min(len(*h), h.before(upto)+1))])
}

// inGap reports whether offset's epoch is unknown.
func (h *epochHistory) inGap(offset int64) bool {
	next := h.before(offset + 1)
	return next < len(*h) && offset >= (*h)[next].offset-(*h)[next].gap
}

func (h *epochHistory) cutFrom(offset int64) { *h = (*h)[:h.before(offset)] }

// cutBefore keeps the epoch of the last offset removed, which LastEpoch needs if the log is empty.
func (h *epochHistory) cutBefore(offset int64) { *h = slices.Delete(*h, 0, max(0, h.before(offset)-1)) }

// StartEpoch notes that this replica leads in epoch from the end of the log. It becomes durable with
// the epoch's first batch.
func (l *Log) StartEpoch(epoch int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs.assign(epoch, l.end, 0)
}

// LastEpoch returns the leader epoch of the last batch, or -1.
func (l *Log) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(l.end - 1)
}

// EpochAt returns the leader epoch that covers offset, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(offset)
}

// EndOfEpoch returns the greatest known epoch not above epoch, and the offset at which it ends. An
// epoch older than all that are known ends where they start. One that is newer gives -1, -1.
func (l *Log) EndOfEpoch(epoch int32) (found int32, end int64) {
	found, end, _ = l.endOfEpoch(epoch)
	return found, end
}

// ProvenEndOfEpoch is EndOfEpoch without the gap before the next epoch, which may have begun there.
func (l *Log) ProvenEndOfEpoch(epoch int32) (found int32, end int64) {
	found, _, end = l.endOfEpoch(epoch)
	return found, end
}

func (l *Log) endOfEpoch(epoch int32) (found int32, atMost, atLeast int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.epochs
	newer := sort.Search(len(h), func(i int) bool { return h[i].epoch > epoch })
	switch {
	case epoch == -1, len(h) == 0, h[len(h)-1].epoch < epoch:
		return -1, -1, -1
	case newer == len(h):
		return epoch, l.end, l.end
	case newer > 0:
		epoch = h[newer-1].epoch
	}
	return epoch, max(h[newer].offset, l.start), max(h[newer].offset-h[newer].gap, l.start)
}
