package storage

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("a record is malformed although its checksum is right")

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func appendInts(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

func appendBytes[T string | []byte](dst []byte, value T) []byte {
	return append(appendInts(dst, int64(len(value))), value...)
}

// decoder reads what appendInts and appendBytes wrote. After a fault it returns zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) int() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.rest, d.err = nil, errMalformed
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// count reads the length of a list whose items take at least a byte each.
func (d *decoder) count() int {
	n := d.int()
	if n < 0 || n > int64(len(d.rest)) {
		d.rest, d.err = nil, errMalformed
		return 0
	}
	return int(n)
}

// bytes aliases the input.
func (d *decoder) bytes() []byte {
	n := d.count()
	value := d.rest[:n]
	d.rest = d.rest[n:]
	return value
}
