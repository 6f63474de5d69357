package protocol

import (
	"io"
	"testing"

	"pgregory.net/rapid"
)

// inverter is a cipher that shows any byte which went around it, or through it twice.
type inverter struct{}

func (inverter) Seal(dst, plain []byte) ([]byte, error) {
	for _, b := range plain {
		dst = append(dst, ^b)
	}
	return dst, nil
}

func TestSealedStreamEqualsSealedEncoding(t *testing.T) {
	file := newTestFile(t)
	near, far := socketPair(t)
	raw := must(near.SyscallConn())
	rapid.Check(t, func(t *rapid.T) {
		var o Output
		o.SealWith(inverter{})
		var held pins
		var want []byte
		for range rapid.IntRange(1, 4).Draw(t, "responses") {
			resp, records := drawFetch(t, file, &held)
			want = append(want, addFetch(&o, resp, file, records...)...)
			if rapid.Bool().Draw(t, "try") && must(o.TryWrite(raw)) != (o.Len() == 0) {
				t.Fatalf("TryWrite misreports the %d bytes that are left", o.Len())
			}
		}
		written := make(chan error)
		go func() { written <- o.Write(near) }()
		got := make([]byte, len(want))
		must(io.ReadFull(far, got))
		if err := <-written; err != nil || held != 0 || o.queue != nil || o.sealing.wire.queue != nil {
			t.Fatalf("Write left %d bytes and %d pins: %v", o.Len(), held, err)
		}
		wantBytes(t, got, must(inverter{}.Seal(nil, want)))
	})
}
