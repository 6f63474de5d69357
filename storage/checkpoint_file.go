package storage

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/weirmq/weir/protocol/varint"
	"github.com/weirmq/weir/storage/vfs"
)

// The records of the checkpoint file. Later ones supersede earlier ones.
const (
	recordMark   recordKind = iota + 64 // a mark
	recordState                         // a log's state; it voids the log's guards
	recordGuard                         // a copy of a segment's last block, which is about to be rewritten
	recordGrave                         // the log is gone, and its files are to follow
	recordBuried                        // they have
)

// mark says which part of the journal completes the states.
type mark struct {
	generation, replayFrom, journalBytes int64
	clean                                bool // none of it: the run ended here
	relaxed                              bool // see frameHeader
	lost                                 bool // see dir.lost
}

// frameBuilder collects records for one atomic addition to the checkpoint file.
type frameBuilder struct{ bytes []byte }

// add appends a record, whose payload is what encode appends.
func (f *frameBuilder) add(kind recordKind, incarnation int64, encode func([]byte) []byte) {
	at := max(len(f.bytes), frameHeaderSize)
	f.bytes = encode(append(f.bytes, make([]byte, at+recordHeaderSize-len(f.bytes))...))
	header := record{kind, incarnation, f.bytes[at+recordHeaderSize:]}.header()
	copy(f.bytes[at:], header[:])
}

func (f *frameBuilder) addRecord(r record) {
	f.add(r.kind, r.incarnation, func(dst []byte) []byte { return append(dst, r.payload...) })
}

func (f *frameBuilder) addMark(m mark) {
	f.add(recordMark, 0, func(dst []byte) []byte {
		return varint.Append(dst, m.generation, m.replayFrom, m.journalBytes, bit(m.clean), bit(m.relaxed), bit(m.lost))
	})
}

// writeTo writes the frame at position, empties f, and returns where the next frame goes.
func (f *frameBuilder) writeTo(file vfs.File, position, durable int64) (int64, error) {
	h := frameHeader{length: int64(max(len(f.bytes), frameHeaderSize)), position: position, durable: durable}
	padded := append(f.bytes, make([]byte, int(alignUp(h.length))-len(f.bytes))...) //nolint:gocritic // f is emptied below
	h.put(padded)
	h.checksum = crc32.Checksum(padded[4:h.length], castagnoli)
	h.put(padded)
	f.bytes = padded[:0]
	return position + int64(len(padded)), vfs.Write(file, padded, position)
}

// checkpointFile holds the state of a directory's logs. It grows by what has changed, and is merged
// when most of it is superseded.
type checkpointFile struct {
	fs            vfs.FS
	path          string
	file          vfs.File
	readAhead     int64
	size, durable int64
	liveBytes     int64 // at the last merge
}

// checkpointContents is what a checkpoint file's records add up to.
type checkpointContents struct {
	mark   mark
	states map[int64][]record // by incarnation: a state, then its guards
	graves map[int64]*grave
}

// append durably adds a frame, unless it is empty.
func (c *checkpointFile) append(f *frameBuilder) error {
	if len(f.bytes) == 0 {
		return nil
	}
	end, err := f.writeTo(c.file, c.size, c.durable)
	if err != nil {
		return err
	}
	if err := c.file.Sync(); err != nil {
		return err
	}
	// An empty frame follows, so that damage to this one cannot pass for a torn write.
	c.durable = end
	c.size, err = f.writeTo(c.file, end, end)
	return err
}

// open reads the file, all but a torn end, and writes it anew. Syncing it would not do: what an
// earlier run failed to sync stays readable, and the kernel never tries to write it again.
func (c *checkpointFile) open() (contents *checkpointContents, err error) {
	if c.size, err = c.fs.Size(c.path); err != nil {
		return nil, err
	}
	if c.file, err = c.fs.Open(c.path, 0); err != nil {
		return nil, err
	}
	if contents, _, err = c.read(); err != nil {
		return nil, err
	}
	return contents, c.replace(contents)
}

func (c *checkpointFile) read() (*checkpointContents, int64, error) {
	contents := &checkpointContents{states: map[int64][]record{}, graves: map[int64]*grave{}}
	reader := frameReader{path: c.path, source: c.file, limit: c.size, readAhead: c.readAhead}
	end, err := reader.each(0, func(_ frameHeader, frame []byte) error {
		return eachRecord(frame, func(r record, _ int) error { return contents.apply(r) })
	})
	if err == nil && contents.mark.journalBytes == 0 {
		err = fmt.Errorf("%s is damaged at position %d", c.path, end)
	}
	return contents, end, err
}

func (c *checkpointContents) apply(r record) error {
	d, gone := decode(r.payload), c.graves[r.incarnation]
	switch {
	case r.kind == recordMark:
		c.mark = mark{d.position(), d.position(), d.position(), d.Int() != 0, d.Int() != 0, d.Int() != 0}
		d.require(c.mark.replayFrom%blockSize == 0 && c.mark.journalBytes%blockSize == 0)
	case r.kind == recordGrave:
		c.graves[r.incarnation] = d.grave(r.incarnation)
		delete(c.states, r.incarnation)
	case gone != nil:
		gone.buried = gone.buried || r.kind == recordBuried
	case r.kind == recordGuard && c.states[r.incarnation] == nil: // the journal still has all of the log
	case r.kind == recordState, r.kind == recordGuard:
		earlier := c.states[r.incarnation]
		if r.kind == recordState {
			earlier = nil
		}
		r.payload = bytes.Clone(r.payload)
		c.states[r.incarnation] = append(earlier, r)
	default:
		return errMalformed
	}
	return d.err()
}

// mergeIfWasteful rewrites the file without its superseded records.
func (c *checkpointFile) mergeIfWasteful(slack int64) error {
	if c.size <= 2*c.liveBytes+slack {
		return nil
	}
	contents, end, err := c.read()
	if err != nil {
		return err
	}
	if end != c.size {
		return fmt.Errorf("%s is damaged at position %d", c.path, end)
	}
	return c.replace(contents)
}

func (c *checkpointFile) replace(contents *checkpointContents) error {
	var frame frameBuilder
	frame.addMark(contents.mark)
	for _, incarnation := range slices.Sorted(maps.Keys(contents.states)) {
		for _, r := range contents.states[incarnation] {
			frame.addRecord(r)
		}
	}
	for _, incarnation := range slices.Sorted(maps.Keys(contents.graves)) {
		// A grave stays for as long as replay could meet the log's records.
		if g := contents.graves[incarnation]; !g.buried || g.position > contents.mark.replayFrom {
			frame.add(recordGrave, incarnation, g.append)
			if g.buried {
				frame.addRecord(record{kind: recordBuried, incarnation: incarnation})
			}
		}
	}
	err := vfs.ReplaceFile(c.fs, c.path, func(f vfs.File) error {
		end, err := frame.writeTo(f, 0, 0)
		if err == nil {
			c.size, err = frame.writeTo(f, end, end)
		}
		return err
	})
	if err := errors.Join(err, c.close()); err != nil {
		return err
	}
	c.durable, c.liveBytes = c.size, c.size
	c.file, err = c.fs.Open(c.path, 0)
	return err
}

func (c *checkpointFile) close() error {
	file := c.file
	if c.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
