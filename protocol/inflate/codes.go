package inflate

import (
	"bytes"
	"math/bits"
	"slices"
	"sync"
)

// The sizes of RFC 1951's alphabets. The fixed codes have two more of each, which may not be used.
const (
	literalSymbols  = 286
	distanceSymbols = 30
	endSymbol       = 256
	maxCodeBits     = 15

	// Codes of up to shortBits take one lookup.
	shortBits  = 10
	shortCodes = 1 << shortBits
)

// entry says what a code stands for. Zero is no code.
//
//	bits 0-7    the length of the code and of the extra bits after it
//	bits 8-11   the length of the code alone
//	bits 12-15  the kind, or none for a symbol that may not be used
//	bits 16-31  the value, to which the extra bits are added
type entry uint32

const (
	literal entry = 1 << (12 + iota)
	ranged
	endOfBlock
)

func newEntry(kind entry, base, extraBits int) entry { return kind | entry(base<<16|extraBits) }

func (e entry) withCodeBits(n int) entry { return e + entry(n<<8|n) }
func (e entry) is(kind entry) bool       { return e&kind != 0 }
func (e entry) bits() uint               { return uint(e & 63) }
func (e entry) base() int                { return int(e >> 16) }

// value takes the extra bits from input that starts with the code.
func (e entry) value(input uint64) int {
	return e.base() + int(input&(1<<e.bits()-1)>>(e>>8&15))
}

// alphabets holds each symbol's entry, without its code.
type alphabets struct {
	literals  [literalSymbols + 2]entry
	distances [distanceSymbols + 2]entry
	lengths   [len(lengthOrder)]entry
}

// lengthOrder is the order in which a block gives the code for its code lengths.
var lengthOrder = [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

// repeatPrevious is the symbol among the code lengths that repeats the last. The two after it give zeros.
const repeatPrevious = 16

var meanings = func() (a alphabets) {
	for symbol := range endSymbol {
		a.literals[symbol] = newEntry(literal, symbol, 0)
	}
	a.literals[endSymbol] = endOfBlock
	// Each range starts where the last ended, and after a few of one width come as many twice as wide.
	fillRanges := func(entries []entry, base, perWidth int) {
		for i := range entries {
			extraBits := max(i/perWidth-1, 0)
			entries[i] = newEntry(ranged, base, extraBits)
			base += 1 << extraBits
		}
	}
	fillRanges(a.literals[endSymbol+1:literalSymbols], 3, 4)
	a.literals[literalSymbols-1] = newEntry(ranged, 258, 0)
	fillRanges(a.distances[:distanceSymbols], 1, 2)
	for symbol := range a.lengths {
		a.lengths[symbol] = newEntry(literal, symbol, 0)
	}
	return a
}()

// code is a canonical Huffman code.
type code struct {
	short  [shortCodes]entry // by the next bits of input
	sorted [len(alphabets{}.literals)]entry
	// The codes of n bits are those below ends[n] that no shorter one begins. Each is at sorted[code+shifts[n]].
	ends, shifts [maxCodeBits + 1]int
}

type blockCodes struct{ literals, distances code }

var fixedCodes = sync.OnceValue(func() *blockCodes {
	run := func(length byte, count int) []byte { return bytes.Repeat([]byte{length}, count) }
	var c blockCodes
	c.literals.build(slices.Concat(run(8, 144), run(9, 112), run(7, 24), run(8, 8)), meanings.literals[:], shortBits)
	c.distances.build(run(5, len(meanings.distances)), meanings.distances[:], shortBits)
	return &c
})

// build makes the code from each symbol's length, and fills as much of short as tableBits can index.
// It reports whether the code is complete, so that any input starts with exactly one symbol.
func (c *code) build(lengths []byte, alphabet []entry, tableBits int) (complete bool) {
	var counts, next [maxCodeBits + 1]int
	for _, n := range lengths {
		counts[n&maxCodeBits]++
	}
	first, placed := 0, 0
	for n := 1; n <= maxCodeBits; n++ {
		next[n], c.shifts[n], c.ends[n] = placed, placed-first, first+counts[n]
		first, placed = 2*c.ends[n], placed+counts[n]
	}
	if c.ends[maxCodeBits] > 1<<maxCodeBits {
		return false
	}
	for symbol, n := range lengths {
		if n &= maxCodeBits; n != 0 {
			c.sorted[next[n]] = alphabet[symbol].withCodeBits(int(n))
			next[n]++
		}
	}
	// The table for codes of up to n bits is two copies of that for n-1, and then those of n.
	c.short[0] = 0
	for n := 1; n <= tableBits; n++ {
		copy(c.short[1<<(n-1):], c.short[:1<<(n-1)])
		for word := c.ends[n] - counts[n]; word < c.ends[n]; word++ {
			c.short[reversed(uint64(word), n)] = c.sorted[word+c.shifts[n]]
		}
	}
	return c.ends[maxCodeBits] == 1<<maxCodeBits
}

// reversed turns the first n bits of input into a code, or back: codes are sent from their highest bit.
func reversed(input uint64, n int) int { return int(bits.Reverse16(uint16(input)) >> (16 - n)) }

// findLong looks up input for which short has no entry.
func (c *code) findLong(input uint64) entry {
	longest := reversed(input, maxCodeBits)
	for n := shortBits + 1; n <= maxCodeBits; n++ {
		if word := longest >> (maxCodeBits - n); word < c.ends[n] {
			return c.sorted[word+c.shifts[n]]
		}
	}
	return 0
}

// readCodes reads the header of a dynamic block.
func (d *Decoder) readCodes(s *stream) bool {
	const lengthCodeBits = 7
	literals, distances, given := s.take(5)+endSymbol+1, s.take(5)+1, s.take(4)+4
	var lengthLengths [len(lengthOrder)]byte
	for _, symbol := range lengthOrder[:given] {
		lengthLengths[symbol] = byte(s.take(3))
	}
	if literals > literalSymbols || distances > distanceSymbols || !d.lengths.build(lengthLengths[:], meanings.lengths[:], lengthCodeBits) {
		return false
	}
	lengths := make([]byte, 0, literalSymbols+distanceSymbols)
	for len(lengths) < literals+distances {
		e := d.lengths.short[peek(s.src, s.bit)%(1<<lengthCodeBits)]
		s.bit += e.bits()
		length, count := byte(0), 1
		switch symbol := e.base(); {
		case symbol < repeatPrevious:
			length = byte(symbol)
		case symbol == repeatPrevious+1:
			count = 3 + s.take(3)
		case symbol == repeatPrevious+2:
			count = 11 + s.take(7)
		case len(lengths) == 0:
			return false
		default:
			length, count = lengths[len(lengths)-1], 3+s.take(2)
		}
		if len(lengths)+count > literals+distances {
			return false
		}
		for range count {
			lengths = append(lengths, length)
		}
	}
	ofLiterals, ofDistances := lengths[:literals], lengths[literals:]
	// The only incomplete codes allowed are for no distance, or one.
	return d.codes.literals.build(ofLiterals, meanings.literals[:], shortBits) &&
		(d.codes.distances.build(ofDistances, meanings.distances[:], shortBits) || sum(ofDistances) <= 1)
}

func sum(lengths []byte) (total int) {
	for _, n := range lengths {
		total += int(n)
	}
	return total
}
