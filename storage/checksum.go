package storage

import "hash/crc32"

// joinChecksums returns the CRC-32C of two runs of bytes, one after the other, from that of each.
// Appending n bytes multiplies the first checksum by x^(8n), modulo the generator.
func joinChecksums(first, second uint32, secondBytes int64) uint32 {
	for i := 0; secondBytes != 0; i, secondBytes = i+1, secondBytes>>1 {
		if secondBytes&1 != 0 {
			first = multiplyPolynomials(first, byteShifts[i])
		}
	}
	return first ^ second
}

// byteShifts[i] is x^(8 * 2^i). As in the checksum, the highest bit is the constant term.
var byteShifts = func() (powers [63]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiplyPolynomials(powers[i-1], powers[i-1])
	}
	return powers
}()

func multiplyPolynomials(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}

// summedRun is a part of the journal whose checksum is known: the body of a large batch, which
// was verified against its header on the way in.
type summedRun struct {
	from, to int64
	checksum uint32
}

// minSummedBytes is the size from which joining a checksum is cheaper than reading the bytes again.
const minSummedBytes = 8 << 10

// checksum returns the CRC-32C of [from, to), in which the known runs lie in order.
func (t *tail) checksum(from, to int64, known []summedRun) (sum uint32) {
	readUpTo := func(end int64) {
		for from < end {
			_, piece := t.piece(from, end)
			sum, from = crc32.Update(sum, castagnoli, piece), from+int64(len(piece))
		}
	}
	for _, run := range known {
		readUpTo(run.from)
		sum, from = joinChecksums(sum, run.checksum, run.to-run.from), run.to
	}
	readUpTo(to)
	return sum
}
