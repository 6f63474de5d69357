package protocol

import (
	"net"
	"syscall"
)

const (
	// sealBudget is how much is encrypted ahead of the socket, and so the most that one write carries.
	sealBudget = 256 << 10
	// maxStagedPiece is the size up to which pieces are joined to share a record. Larger ones are
	// encrypted from where they lie.
	maxStagedPiece = 8 << 10
)

// Sealer encrypts a connection's outgoing bytes.
type Sealer interface {
	// Seal appends to dst the form in which plain is sent. It does not wait.
	Seal(dst, plain []byte) ([]byte, error)
}

// sealing is the second stage of an encrypted Output.
type sealing struct {
	sealer Sealer
	wire   Output // encrypted, and not yet written
}

// SealWith encrypts everything that is written from now on.
func (o *Output) SealWith(sealer Sealer) { o.sealing = &sealing{sealer: sealer} }

func (o *Output) trySealed(raw syscall.RawConn) (done bool, err error) {
	if o.sealing.wire.Len() == 0 {
		err = o.sealSome(false)
	}
	if err == nil && o.sealing.wire.Len() > 0 {
		_, err = o.sealing.wire.TryWrite(raw)
	}
	done = err == nil && o.Len() == 0
	if done || err != nil {
		o.Discard()
	}
	return done, err
}

func (o *Output) writeSealed(conn net.Conn) error {
	defer o.Discard()
	for o.Len() > 0 {
		if err := o.sealSome(true); err != nil {
			return err
		}
		if err := o.sealing.wire.Write(conn); err != nil {
			return err
		}
	}
	return nil
}

// sealSome moves the front of the queue to the wire. Unless it may read, it stops before a file span.
func (o *Output) sealSome(mayRead bool) error {
	q := o.queue
	if q == nil {
		return nil
	}
	if q.err != nil {
		return q.err
	}
	batch := sealBatch{sealer: o.sealing.sealer, wire: o.sealing.wire.open(), staged: getScratch()}
	defer batch.staged.release()
	for room := sealBudget; room > 0 && q.length > 0 && batch.err == nil; {
		taken := 0
		if span := q.nextFile(); span == nil {
			q.gather()
			for _, piece := range q.pieces {
				taken += batch.add(piece[:min(len(piece), room-taken)])
			}
			clear(q.pieces)
		} else if mayRead {
			buffer, err := readSpan(span, min(span.Length, room))
			if err != nil {
				return err
			}
			taken = batch.add(buffer.B)
			buffer.Release()
		} else {
			break
		}
		q.advance(taken)
		room -= taken
	}
	batch.flush()
	return batch.err
}

type sealBatch struct {
	sealer Sealer
	wire   *queue
	staged *scratch
	err    error
}

func (b *sealBatch) add(piece []byte) int {
	if len(piece) > maxStagedPiece {
		b.flush()
		b.seal(piece)
	} else {
		b.staged.bytes = append(b.staged.bytes, piece...)
	}
	return len(piece)
}

func (b *sealBatch) flush() {
	b.seal(b.staged.bytes)
	b.staged.bytes = b.staged.bytes[:0]
}

func (b *sealBatch) seal(plain []byte) {
	if len(plain) > 0 && b.err == nil {
		before := len(b.wire.inline)
		b.wire.inline, b.err = b.sealer.Seal(b.wire.inline, plain)
		b.wire.length += len(b.wire.inline) - before
	}
}
