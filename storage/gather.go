package storage

import "github.com/weirmq/weir/storage/vfs"

// batchSource is the bytes of a run of batches, which lie scattered in the tail.
type batchSource struct {
	tail *tail
	refs []batchRef
	used int64 // of refs[0]
}

// rest returns where the unused part of the first batch lies.
func (s *batchSource) rest() (position, size int64) {
	return s.refs[0].position + s.used, s.refs[0].size - s.used
}

// next returns some of the first batch, at most limit bytes, without copying it.
func (s *batchSource) next(limit int64) []byte {
	position, size := s.rest()
	_, piece := s.tail.piece(position, position+min(size, limit))
	if s.used += int64(len(piece)); s.used == s.refs[0].size {
		s.refs, s.used = s.refs[1:], 0
	}
	return piece
}

func (s *batchSource) fill(dst []byte) {
	for len(dst) > 0 {
		dst = dst[copy(dst, s.next(int64(len(dst)))):]
	}
}

// gather appends to pieces the next size bytes, in a form that suits a direct write. Whole blocks that
// are aligned in the tail are taken from where they lie, and the rest is copied to staging.
func (s *batchSource) gather(pieces [][]byte, staging []byte, size int64) [][]byte {
	var start, end int64 // of what has been staged since the last piece
	for size > 0 {
		position, rest := s.rest()
		if whole := alignDown(min(rest, size)); whole > 0 && position%blockSize == 0 {
			if start < end {
				pieces, start = append(pieces, staging[start:end]), end
			}
			piece := s.next(whole)
			pieces, size = append(pieces, piece), size-int64(len(piece))
			continue
		}
		n := min(alignUp(rest), size)
		s.fill(staging[end:][:n])
		end, size = end+n, size-n
	}
	if start < end {
		pieces = append(pieces, staging[start:end])
	}
	return pieces
}

// segmentWriter is the memory with which one goroutine moves batches to their files.
type segmentWriter struct {
	source  batchSource
	staging *chunk
	pieces  [][]byte
}

// copyOut writes the source's next bytes to [from, to) of a file.
func (w *segmentWriter) copyOut(f vfs.File, from, to int64) error {
	if w.staging == nil {
		w.staging = newChunk(w.source.tail.chunkBytes)
		w.staging.useHugePages()
	}
	for from < to {
		size := min(int64(len(w.staging.bytes)), to-from)
		w.pieces = w.source.gather(w.pieces[:0], w.staging.bytes, size)
		err := vfs.WritePieces(f, w.pieces, from)
		if clear(w.pieces); err != nil {
			return err
		}
		from += size
	}
	return nil
}
