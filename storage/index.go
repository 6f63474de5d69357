package storage

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"sort"

	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// One sparse index serves lookups by offset, position and time: all three rise along it. Each entry
// on disk has its own checksum, so a lookup checks only what it probes.
//
//	last offset i64 | position i64 | newest timestamp before i64 | checksum u32
const (
	indexInterval  = 16 << 10
	indexEntrySize = 28
	// entriesAtOnce cost about as much to read as two probes, and save eight.
	entriesAtOnce = 256
)

var errBadIndex = errors.New("an index entry does not match its checksum")

type indexEntry struct {
	lastOffset   int64 // of the batch at position
	position     int64
	newestBefore int64 // the greatest timestamp of the batches before it
}

// indexChecksum ties an entry to its place and to one version of one segment.
func (s *segment) indexChecksum(number int64, entry []byte) uint32 {
	return crc32.Update(uint32(s.base+s.version<<20+number+1), castagnoli, entry[:indexEntrySize-4])
}

// writeIndex writes entries to an index file, as its entries from first on.
func (s *segment) writeIndex(f vfs.File, first int64, entries []indexEntry) error {
	data := make([]byte, 0, len(entries)*indexEntrySize)
	for i, e := range entries {
		at := len(data)
		for _, v := range [...]int64{e.lastOffset, e.position, e.newestBefore} {
			data = le.AppendUint64(data, uint64(v))
		}
		data = le.AppendUint32(data, s.indexChecksum(first+int64(i), data[at:]))
	}
	return vfs.Write(f, data, first*indexEntrySize)
}

// search returns the last entry that satisfies before, and how many do. If none does, the entry
// stands for the start of the segment. A damaged or missing index file is rebuilt.
func (v *segmentView) search(before func(indexEntry) bool) (indexEntry, int64, error) {
	if n := sort.Search(len(v.entries), func(i int) bool { return !before(v.entries[i]) }); n > 0 {
		return v.entries[n-1], v.indexed + int64(n), nil
	}
	entry, n, err := v.searchFile(before)
	if errors.Is(err, errBadIndex) || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		v.log.store.logger.Warn("rebuilding an index", zap.String("file", v.log.path(v.fileName(indexFile))), zap.Error(err))
		if err = v.rebuildIndex(); err == nil {
			return v.searchFile(before)
		}
	}
	return entry, n, err
}

func (v *segmentView) searchFile(before func(indexEntry) bool) (found indexEntry, n int64, err error) {
	found = indexEntry{lastOffset: v.base, newestBefore: protocol.NoTimestamp}
	if v.indexed == 0 {
		return found, 0, nil
	}
	f, err := v.open(indexFile)
	if err != nil {
		return found, 0, err
	}
	defer f.Release()
	buffer := protocol.GetBuffer(entriesAtOnce * indexEntrySize)
	defer buffer.Release()
	var heldFrom, heldUpto int64
	for high := v.indexed; n < high; {
		middle := (n + high) / 2
		if middle < heldFrom || middle >= heldUpto {
			if heldFrom, heldUpto = middle, middle+1; high-n <= entriesAtOnce {
				heldFrom, heldUpto = n, high
			}
			if _, err := f.ReadAt(buffer.B[:(heldUpto-heldFrom)*indexEntrySize], heldFrom*indexEntrySize); err != nil {
				return found, 0, err
			}
		}
		raw := buffer.B[(middle-heldFrom)*indexEntrySize:]
		if le.Uint32(raw[indexEntrySize-4:]) != v.indexChecksum(middle, raw) || le.Uint64(raw[8:]) >= uint64(v.size) {
			return found, 0, errBadIndex
		}
		if e := (indexEntry{int64(le.Uint64(raw)), int64(le.Uint64(raw[8:])), int64(le.Uint64(raw[16:]))}); before(e) {
			found, n = e, middle+1
		} else {
			high = middle
		}
	}
	return found, n, nil
}

// rebuildIndex writes the same bytes whoever runs it, so readers may do so side by side.
func (v *segmentView) rebuildIndex() error {
	rebuilt := newSegment(v.base)
	w, err := v.walk()
	if err != nil {
		return err
	}
	defer w.close()
	for !w.done() && int64(len(rebuilt.entries)) < v.indexed {
		b, err := w.next()
		if bad, ok := errors.AsType[*BadRange](err); ok {
			return fatalDamage{bad}
		} else if err != nil {
			return err
		}
		rebuilt.add(b, 0)
	}
	f, err := v.log.open(v.origin, indexFile, vfs.Create)
	if err != nil {
		return err
	}
	defer f.Release()
	return v.writeIndex(f, 0, rebuilt.entries)
}
