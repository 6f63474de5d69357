package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// FuzzCodecs reads the input both as compressed data and as records to compress.
func FuzzCodecs(f *testing.F) {
	for i, codec := range allCodecs[1:] {
		f.Add(uint8(i), must(codec.compress(nil, bytes.Repeat([]byte("payment "), 40), defaultLevel)))
	}
	f.Fuzz(func(t *testing.T, pick uint8, data []byte) {
		codec := allCodecs[1+int(pick)%(len(allCodecs)-1)]
		limits := currentCodecLimits.Load()
		if plain, err := limits.decompress(codec, nil, data, limits.usualBytes); err == nil {
			// What a reused buffer held before must not show.
			wantBytes(t, must(limits.decompress(codec, bytes.Repeat([]byte{0xff}, 100), data, limits.usualBytes)), plain)
		}
		if len(data) > 0 {
			wantBytes(t, must(limits.decompress(codec, nil, must(codec.compress(nil, data, defaultLevel)), limits.usualBytes)), data)
		}
	})
}

// FuzzStoredBatch covers what reads batches that no validation has seen: compaction, lookups and coordinators.
func FuzzStoredBatch(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(clientBatch(codec, recordsAt(now, now+1, now-5))))
	}
	f.Add([]byte(MarkerBatch(7, 1, true, 3, now)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if data = slices.Clone(data); len(data) >= BatchHeaderSize {
			Batch(data).seal()
		}
		b, _, err := NextBatch(data)
		if err != nil {
			return
		}
		var all, keyed []string
		err = b.EachRecord(func(r Record) error {
			if all = append(all, describe(r)); r.Key != nil {
				keyed = append(keyed, describe(r))
			}
			return nil
		})
		if _, _, markerErr := b.Marker(); markerErr == nil && (err != nil || len(all) != 1) {
			t.Fatalf("a marker was read from %d records (%v)", len(all), err)
		}
		filtered, filterErr := b.Filter(func(r Record) bool { return r.Key != nil }, now)
		if err != nil {
			if !errors.Is(err, ErrMalformedBatch) || filterErr == nil {
				t.Fatalf("reading gave %v, and filtering %v", err, filterErr)
			}
			return
		}
		if got := contents(t, must(filtered, filterErr)); !slices.Equal(got, keyed) {
			t.Fatalf("filtering left %q, want %q", got, keyed)
		}
		if got := contents(t, must(b.Recompress(CodecSnappy))); !slices.Equal(got, all) {
			t.Fatalf("recompressing left %q, want %q", got, all)
		}
	})
}

// recording is a connection whose peer sends fixed bytes.
type recording struct {
	net.Conn
	io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.Reader.Read(p) }

// FuzzReplyFrames covers the frames that a follower reads from its leader.
func FuzzReplyFrames(f *testing.F) {
	var out Output
	out.AddResponse(1, kmsg.NewPtrFetchResponse())
	f.Add(slices.Clone(out.queue.inline), uint16(5))
	f.Add(append([]byte{0, 0, 0x20, 0}, make([]byte, 0x2000)...), uint16(9000))
	f.Fuzz(func(t *testing.T, data []byte, firstRead uint16) {
		cut := min(int(firstRead), len(data))
		c := NewConn(recording{Reader: io.MultiReader(bytes.NewReader(data[:cut]), bytes.NewReader(data[cut:]))}, "")
		c.MaxReplySize = 1 << 16
		frame, err := c.readFrame()
		exact := len(data) >= 8 && len(data)-4 <= c.MaxReplySize && int(binary.BigEndian.Uint32(data)) == len(data)-4
		if exact && err != nil || len(c.reply) > 2*c.MaxReplySize {
			t.Fatalf("reading %d bytes took a buffer of %d: %v", len(data), len(c.reply), err)
		}
		if err == nil {
			wantBytes(t, frame, data[4:4+binary.BigEndian.Uint32(data)])
		}
	})
}
