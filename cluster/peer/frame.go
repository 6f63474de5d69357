// Package peer carries small request and reply messages between the nodes of a cluster.
//
// A connection starts with Magic and then holds frames in both directions:
//
//	version u8 | kind u8 | call u32 | cluster ID length u8 | body length u32 | cluster ID | body
//
// The header keeps this layout in every version, so that any two nodes can refuse each other in words.
package peer

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
)

const (
	// Magic opens every connection, and tells it apart from etcd's traffic on the same port.
	Magic = "WEIR"
	// MaxBody bounds a request or a reply.
	MaxBody = 65 << 20
	// Version is the version of the protocol that this binary speaks.
	Version = 1

	headerSize = 11
)

// Kind says what a request asks for.
type Kind uint8

// In a reply, the kind field holds the outcome.
const (
	replyOK Kind = iota
	replyRefused
)

// RefusedError is the other node's answer to a request that it received and did not carry out.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

type frame struct {
	version   uint8
	kind      Kind
	call      uint32
	clusterID string
	body      []byte
}

func (f frame) checkSize() error {
	if len(f.body) > MaxBody || len(f.clusterID) > math.MaxUint8 {
		return fmt.Errorf("peer message of %d bytes with a cluster ID of %d is too large", len(f.body), len(f.clusterID))
	}
	return nil
}

// writeTo sends a frame that has passed checkSize.
func (f frame) writeTo(w io.Writer) error {
	head := append(make([]byte, 0, headerSize+len(f.clusterID)), f.version, byte(f.kind))
	head = binary.BigEndian.AppendUint32(head, f.call)
	head = append(head, byte(len(f.clusterID)))
	head = binary.BigEndian.AppendUint32(head, uint32(len(f.body)))
	_, err := (&net.Buffers{append(head, f.clusterID...), f.body}).WriteTo(w)
	return err
}

func readFrame(r io.Reader) (frame, error) {
	var head [headerSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return frame{}, err
	}
	idLength, bodyLength := int64(head[6]), int64(binary.BigEndian.Uint32(head[7:]))
	if bodyLength > MaxBody {
		return frame{}, fmt.Errorf("peer message of %d bytes exceeds the limit of %d", bodyLength, MaxBody)
	}
	// The buffer grows as bytes arrive, so a false length costs nothing.
	rest, err := io.ReadAll(io.LimitReader(r, idLength+bodyLength))
	if err != nil {
		return frame{}, err
	}
	if int64(len(rest)) < idLength+bodyLength {
		return frame{}, io.ErrUnexpectedEOF
	}
	return frame{
		version:   head[0],
		kind:      Kind(head[1]),
		call:      binary.BigEndian.Uint32(head[2:]),
		clusterID: string(rest[:idLength]),
		body:      rest[idLength:],
	}, nil
}
