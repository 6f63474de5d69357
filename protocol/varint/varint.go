// Package varint writes and reads the runs of zigzag varints that weir's own formats are made of.
package varint

import "encoding/binary"

// Append appends the values to dst.
func Append(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

// AppendBytes appends a length and then the value.
func AppendBytes[T string | []byte](dst []byte, value T) []byte {
	return append(Append(dst, int64(len(value))), value...)
}

// Reader reads what Append and AppendBytes wrote. After a fault it returns zeros.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader of data.
func NewReader(data []byte) Reader { return Reader{rest: data} }

// Int reads one value.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Count reads the length of a list whose items take at least a byte each.
func (r *Reader) Count() int {
	n := r.Int()
	if n < 0 || n > int64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes aliases the input.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	value := r.rest[:n]
	r.rest = r.rest[n:]
	return value
}

// Fail records a fault that the caller has found.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Failed reports whether there has been a fault.
func (r *Reader) Failed() bool { return r.failed }

// Complete reports whether all the data has been read, without a fault.
func (r *Reader) Complete() bool { return !r.failed && len(r.rest) == 0 }
