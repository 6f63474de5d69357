package protocol

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func requestFrame(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("client")).AppendRequest(nil, req, 77)[frameLengthSize:]
}

func TestHeaderOfEveryRequestVersionIsParsed(t *testing.T) {
	for key := range int16(kmsg.MaxKey + 1) {
		req := kmsg.RequestForKey(key)
		if req == nil || key == kmsg.ControlledShutdown.Int16() { // Its version 0 has no client ID, and Kafka 4 dropped it.
			continue
		}
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			h, body, err := ParseRequestHeader(requestFrame(req))
			if err != nil || h.Key != key || h.Version != version || h.CorrelationID != 77 || string(h.ClientID) != "client" {
				t.Fatalf("%s v%d: %+v, %v", kmsg.NameForKey(key), version, h, err)
			}
			wantBytes(t, body, req.AppendTo(nil))
		}
	}
}

// taggedHeader is an ApiVersions header of a future version, with a null client ID and one tag.
var taggedHeader = []byte{0, 18, 0, 99, 0, 0, 0, 1, 0xff, 0xff, 1, 5, 2, 'a', 'b'}

func TestHeaderTagsAreSkippedAndCutHeadersRefused(t *testing.T) {
	frame := append(slices.Clone(taggedHeader), "body"...)
	h, body, err := ParseRequestHeader(frame)
	if err != nil || h.Version != 99 || h.ClientID != nil || string(body) != "body" {
		t.Fatalf("%+v, %q, %v", h, body, err)
	}
	if n := testing.AllocsPerRun(10, func() { _, _, err = ParseRequestHeader(frame) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	for cut := range len(taggedHeader) {
		if _, _, err := ParseRequestHeader(frame[:cut]); err == nil {
			t.Errorf("a header cut at %d was accepted", cut)
		}
	}
}

func FuzzParseRequestHeader(f *testing.F) {
	f.Add(taggedHeader)
	f.Add(requestFrame(&kmsg.MetadataRequest{Version: 1}))
	f.Add([]byte{0, 3, 0, 12, 0, 0, 0, 1, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, body, err := ParseRequestHeader(frame)
		if err == nil && (!bytes.HasSuffix(frame, body) || 10+len(h.ClientID)+len(body) > len(frame)) {
			t.Fatalf("%+v and %x do not come from %x", h, body, frame)
		}
	})
}

// serve returns a Conn whose peer answers each request with the bytes that reply returns.
func serve(t *testing.T, reply func(RequestHeader) []byte) *Conn {
	near, far := socketPair(t)
	go answer(far, reply)
	return NewConn(near, "client")
}

func answer(conn net.Conn, reply func(RequestHeader) []byte) {
	for size := uint32(0); binary.Read(conn, binary.BigEndian, &size) == nil; {
		frame := make([]byte, size)
		must(io.ReadFull(conn, frame))
		h, _, err := ParseRequestHeader(frame)
		if _, err = conn.Write(must(reply(h), err)); err != nil {
			return
		}
	}
}

func TestRoundTripReusesItsReplyBuffer(t *testing.T) {
	records := bytes.Repeat([]byte("records "), 100_000)
	conn := serve(t, func(h RequestHeader) []byte {
		resp := fetchOf(h.Version, 1)
		resp.Topics[0].Partitions[0].RecordBatches = records
		return plainFrame(h.CorrelationID, resp)
	})
	fetch := func(version int16) *byte {
		resp, _ := must(conn.RoundTrip(t.Context(), &kmsg.FetchRequest{Version: version})).(*kmsg.FetchResponse)
		got := resp.Topics[0].Partitions[0].RecordBatches
		wantBytes(t, got, records)
		return &got[0]
	}
	fetch(4)
	if first := fetch(17); fetch(17) != first {
		t.Fatal("the second reply is in other memory")
	}
}

func TestRoundTripEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	conn := serve(t, func(RequestHeader) []byte { cancel(); return nil })
	for _, ctx := range []context.Context{ctx, t.Context()} {
		if _, err := conn.RoundTrip(ctx, kmsg.NewPtrMetadataRequest()); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
	if err := conn.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestRoundTripRefusesBadReplies(t *testing.T) {
	for want, reply := range map[string][]byte{
		"claims 1001 bytes": {0, 0, 3, 0xe9},
		"claims -1 bytes":   {0xff, 0xff, 0xff, 0xff},
		"correlation ID 2":  plainFrame(2, &kmsg.HeartbeatResponse{}),
		"decoding":          {0, 0, 0, 4, 0, 0, 0, 1},
	} {
		conn := serve(t, func(RequestHeader) []byte { return reply })
		conn.MaxReplySize = 1000
		if _, err := conn.RoundTrip(t.Context(), &kmsg.HeartbeatRequest{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
