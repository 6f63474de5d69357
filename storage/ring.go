package storage

import "github.com/weirmq/weir/storage/vfs"

// ring is the journal's file: a position is stored at its remainder by the size.
type ring struct {
	file vfs.File
	size int64
}

func (r ring) ReadAt(p []byte, position int64) (int, error) {
	return r.wrap(r.file.ReadAt, p, position)
}

func (r ring) WriteAt(p []byte, position int64) (int, error) {
	return r.wrap(r.file.WriteAt, p, position)
}

func (r ring) wrap(transfer func([]byte, int64) (int, error), p []byte, position int64) (done int, err error) {
	for done < len(p) && err == nil {
		var n int
		at := (position + int64(done)) % r.size
		n, err = transfer(p[done:][:min(int64(len(p)-done), r.size-at)], at)
		done += n
	}
	return done, err
}

// writeFrame fills in the header of a closed group's frame and writes the frame out.
func (r ring) writeFrame(t *tail, h frameHeader, summed []summedRun) error {
	end := h.position + h.length
	_, header := t.piece(h.position, end)
	h.put(header)
	h.checksum = t.checksum(h.position+4, end, summed)
	h.put(header)
	for at := h.position; at < end; {
		_, piece := t.piece(at, alignUp(end))
		if err := vfs.Write(r, piece, at); err != nil {
			return err
		}
		at += int64(len(piece))
	}
	return nil
}
