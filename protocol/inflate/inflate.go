// Package inflate decodes gzip data that is wholly in memory into one buffer, which a streaming decoder
// cannot do as fast. It takes only the plain form that producers write. It declines all else, sound or
// not, and leaves the verdict on that to a general decoder.
package inflate

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

const (
	// plainHeader is RFC 1952's magic, the deflate method and no flags.
	plainHeader = "\x1f\x8b\x08\x00"
	headerSize  = 10
	trailerSize = 8

	// maxRatio is the best that deflate can do.
	maxRatio = 1032
	// slack exceeds what one round of decodeSymbols writes: a run of literals, a match and its overshoot.
	slack = 512
	// peekBits is how many bits peek is sure to return.
	peekBits = 56
	stride   = 16
)

// The kinds of block.
const (
	storedBlock = iota
	fixedBlock
	dynamicBlock
)

// Decoder holds the tables of one stream at a time. The zero value is ready.
type Decoder struct {
	codes   blockCodes
	lengths code
}

// stream is the state of one call. Since the trailer follows the last block, peek never needs more than src.
type stream struct {
	src []byte
	bit uint   // the next to read
	out []byte // with slack after the promised size
	at  int    // the next to write
}

// Gzip returns the contents of src, reusing the capacity of buffer. It declines unless src is one
// member that matches its checksum, and needs no more than limit bytes of memory.
func (d *Decoder) Gzip(buffer, src []byte, limit int) (plain []byte, ok bool) {
	if len(src) < headerSize+trailerSize || !bytes.HasPrefix(src, []byte(plainHeader)) {
		return nil, false
	}
	end := len(src) - trailerSize
	checksum, size := binary.LittleEndian.Uint32(src[end:]), int(binary.LittleEndian.Uint32(src[end+4:]))
	if size < 0 || size > limit-slack || size/maxRatio > len(src) {
		return nil, false
	}
	s := stream{src: src, bit: 8 * headerSize, out: slices.Grow(buffer[:0], size+slack)[:size+slack]}
	for last := false; !last; {
		if last = s.take(1) == 1; !d.decodeBlock(&s) || s.overrun() {
			return nil, false
		}
	}
	if s.at != size || s.nextByte() != end || crc32.ChecksumIEEE(s.out[:size]) != checksum {
		return nil, false
	}
	return s.out[:size], true
}

func (d *Decoder) decodeBlock(s *stream) bool {
	switch s.take(2) {
	case storedBlock:
		return s.copyStored()
	case fixedBlock:
		return s.decodeSymbols(fixedCodes())
	case dynamicBlock:
		return d.readCodes(s) && s.decodeSymbols(&d.codes)
	default:
		return false
	}
}

// peek returns the bits from a position on. Past the last block they are zeros.
func peek(src []byte, bit uint) uint64 {
	if at := bit / 8; at+8 <= uint(len(src)) {
		return binary.LittleEndian.Uint64(src[at:at+8]) >> (bit % 8)
	}
	return 0
}

func (s *stream) take(bits uint) int {
	value := peek(s.src, s.bit) & (1<<bits - 1)
	s.bit += bits
	return int(value)
}

func (s *stream) nextByte() int { return int((s.bit + 7) / 8) }

func (s *stream) overrun() bool {
	return s.nextByte() > len(s.src)-trailerSize || s.at > len(s.out)-slack
}

func (s *stream) copyStored() bool {
	s.bit = 8 * uint(s.nextByte())
	size, complement := s.take(16), s.take(16)
	from := s.nextByte()
	if size^complement != 0xffff || size > len(s.src)-from || size > len(s.out)-s.at {
		return false
	}
	s.at += copy(s.out[s.at:], s.src[from:from+size])
	s.bit += 8 * uint(size)
	return true
}

// decodeSymbols reads to the end of a block. Each round writes something, so even the zeros past the
// end of src cannot keep it going beyond the promised size.
func (s *stream) decodeSymbols(codes *blockCodes) bool {
	src, bit, out, at := s.src, s.bit, s.out, s.at
	for at <= len(out)-slack {
		bits := peek(src, bit)
		e := codes.literals.short[bits%shortCodes]
		if e.is(literal) {
			for last := bit + peekBits - 2*shortBits; e.is(literal) && bit <= last; at++ {
				out[at] = byte(e.base())
				bits, bit = bits>>e.bits(), bit+e.bits()
				e = codes.literals.short[bits%shortCodes]
			}
			bits = peek(src, bit)
		}
		if !e.is(ranged) {
			if e == 0 {
				e = codes.literals.findLong(bits)
			}
			if e.is(literal) {
				out[at], at, bit = byte(e.base()), at+1, bit+e.bits()
				continue
			}
			if !e.is(ranged) {
				s.bit, s.at = bit+e.bits(), at
				return e.is(endOfBlock)
			}
		}
		// A length and a distance take at most 48 bits.
		end := at + e.value(bits)
		bits, bit = bits>>e.bits(), bit+e.bits()
		if e = codes.distances.short[bits%shortCodes]; e == 0 {
			e = codes.distances.findLong(bits)
		}
		from := at - e.value(bits)
		if bit += e.bits(); from < 0 || !e.is(ranged) {
			return false
		}
		if at-from >= stride {
			for ; at < end; at, from = at+stride, from+stride {
				*(*[stride]byte)(out[at : at+stride]) = [stride]byte(out[from : from+stride])
			}
		}
		for at < end {
			at += copy(out[at:end], out[from:at])
		}
		at = end
	}
	return false
}
