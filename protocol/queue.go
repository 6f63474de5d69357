package protocol

// maxVectors is the most pieces that one writev takes (IOV_MAX).
const maxVectors = 1024

// queue is a stream of bytes: inline, with each splice inserted at its position.
//
// Invariant: inline[:sent] and splices[:head] are written, and the latter are released. A splice
// that is partly written has been shortened to what remains.
type queue struct {
	inline  []byte
	sent    int
	splices []splice
	head    int
	length  int // bytes not yet written
	err     error

	pieces [][]byte // the result of gather
	socket socket
}

type splice struct {
	at int
	Span
}

var queues pool[queue]

func (q *queue) release() {
	for i := q.head; i < len(q.splices); i++ {
		q.splices[i].Release()
	}
	clear(q.splices)
	q.inline, q.splices = emptied(q.inline), q.splices[:0]
	q.sent, q.head, q.length, q.err = 0, 0, 0, nil
	queues.put(q)
}

// compact drops the written bytes once they are the greater part, so that a queue which is never
// quite drained does not grow.
func (q *queue) compact() {
	if q.sent <= len(q.inline)/2 {
		return
	}
	q.inline = append(q.inline[:0], q.inline[q.sent:]...)
	unsent := copy(q.splices, q.splices[q.head:])
	clear(q.splices[unsent:])
	q.splices = q.splices[:unsent]
	for i := range q.splices {
		q.splices[i].at -= q.sent
	}
	q.sent, q.head = 0, 0
}

// nextFile returns the file span that is next to be written, or nil if memory is.
func (q *queue) nextFile() *Span {
	if q.head < len(q.splices) && q.splices[q.head].at == q.sent && q.splices[q.head].File != nil {
		return &q.splices[q.head].Span
	}
	return nil
}

// gather sets pieces to the memory that is next to be written, up to the first file span.
func (q *queue) gather() {
	q.pieces = q.pieces[:0]
	from := q.sent
	for i := q.head; i < len(q.splices); i++ {
		s := &q.splices[i]
		if from < s.at {
			q.pieces, from = append(q.pieces, q.inline[from:s.at]), s.at
		}
		if s.File != nil || len(q.pieces)+2 > maxVectors {
			return
		}
		q.pieces = append(q.pieces, s.Bytes)
	}
	if from < len(q.inline) {
		q.pieces = append(q.pieces, q.inline[from:])
	}
}

// advance records that n more bytes are written.
func (q *queue) advance(n int) {
	q.length -= n
	for ; q.head < len(q.splices); q.head++ {
		s := &q.splices[q.head]
		before := s.at - q.sent
		if n <= before {
			break
		}
		q.sent, n = s.at, n-before
		if size := s.Len(); n >= size {
			n -= size
			s.Release()
			continue
		}
		if s.File == nil {
			s.Bytes = s.Bytes[n:]
		} else {
			s.Offset, s.Length = s.Offset+int64(n), s.Length-n
		}
		return
	}
	q.sent += n
}
