package protocol

import (
	"encoding/binary"
	"math"
)

// recordRules are what a produced record must meet to need no closer look.
type recordRules struct {
	earliest, latest int64
	needsKey         bool
}

// skim passes over the next records for as long as they are well formed, numbered in order and within
// the rules, and returns their greatest timestamp. It stops at any other, and leaves that for next.
// So it does with a record of 8 KiB or more, or 8 seconds from the first. Most of validation is this loop.
func (r *recordReader) skim(rules recordRules) (maxTimestamp int64) {
	data, read, largest := r.data, uint(r.read), uint(r.largest)
	maxTimestamp = NoTimestamp
	for ; read < uint(r.count); read++ {
		length, at := shortVarint(data, 0)
		end := at + length/2
		if length%2 != 0 || end > uint(len(data)) {
			break
		}
		delta, at := shortVarint(data, at+1) // The attributes byte is unused.
		timestamp := r.firstTimestamp + (int64(delta/2) ^ -int64(delta%2))
		offset, next := shortVarint(data, at)
		if next == pastAnyRecord { // A large batch of small records counts past two bytes.
			long, after := readVarint(data, int(at), binary.MaxVarintLen32)
			offset, next = uint(2*long), uint(after)
		}
		if offset != 2*read || timestamp < rules.earliest || timestamp > rules.latest {
			break
		}
		key, at := shortVarint(data, next)
		value, at := shortVarint(data, at+key/2)
		if key%2 != 0 && (key != nullLength || rules.needsKey) || value%2 != 0 && value != nullLength {
			break
		}
		if at += value / 2; at >= end || (at+1 != end || data[at] != 0) && !headersOK(data[at:end]) {
			break
		}
		data, largest, maxTimestamp = data[end:], max(largest, length/2), max(maxTimestamp, timestamp)
	}
	r.data, r.read, r.largest = data, int32(read), int(largest)
	return maxTimestamp
}

const (
	// nullLength is -1 in zigzag form, in which every negative number is odd.
	nullLength = 1
	// pastAnyRecord is a position that no run of additions brings back into a batch.
	pastAnyRecord = math.MaxInt
)

// shortVarint returns the varint of one or two bytes at data[at:], still in zigzag form. For any
// other, next is pastAnyRecord.
func shortVarint(data []byte, at uint) (zigzag, next uint) {
	if at < uint(len(data)) {
		if zigzag = uint(data[at]); zigzag < 0x80 {
			return zigzag, at + 1
		}
		if at++; at < uint(len(data)) && data[at] < 0x80 {
			return zigzag - 0x80 + uint(data[at])<<7, at + 1
		}
	}
	return 0, pastAnyRecord
}
