package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// socketPair returns the two ends of a loopback connection, with little room between them so that
// writes are often partial.
func socketPair(t testing.TB) (near, far *net.TCPConn) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	near = must(net.DialTCP("tcp", nil, must(net.ResolveTCPAddr("tcp", listener.Addr().String()))))
	far = must(listener.AcceptTCP())
	if err := errors.Join(listener.Close(), near.SetWriteBuffer(128<<10)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

type testFile struct {
	*os.File
	data     []byte
	sendable bool
}

func (f testFile) Descriptor() (int, bool) { return int(f.Fd()), f.sendable }

func newTestFile(t *testing.T) testFile {
	data, path := make([]byte, 1<<20), filepath.Join(t.TempDir(), "segment")
	must(rand.NewChaCha8([32]byte{}).Read(data))
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	file := must(os.Open(path))
	t.Cleanup(func() { _ = file.Close() })
	return testFile{File: file, data: data, sendable: true}
}

// pins counts the pins that are held.
type pins int

func (p *pins) take() Releaser { *p++; return p }
func (p *pins) Release()       { *p-- }

func plainFrame(correlationID int32, resp kmsg.Response) []byte {
	frame := binary.BigEndian.AppendUint32(make([]byte, 4), uint32(correlationID))
	if resp.IsFlexible() {
		frame = append(frame, 0)
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// addFetch queues a response, and returns its plain encoding.
func addFetch(o *Output, resp *kmsg.FetchResponse, file testFile, records ...[]Span) []byte {
	plain := kmsg.FetchResponse{Version: resp.Version}
	if err := plain.ReadFrom(resp.AppendTo(nil)); err != nil {
		panic(err)
	}
	i := 0
	for _, topic := range plain.Topics {
		for p := range topic.Partitions {
			data := []byte{}
			for _, span := range records[i] {
				data = append(append(data, span.Bytes...), file.data[span.Offset:][:span.Length]...)
			}
			topic.Partitions[p].RecordBatches = data
			i++
		}
	}
	o.AddFetchResponse(9, resp, records)
	return plainFrame(9, &plain)
}

func fetchOf(version int16, partitions int) *kmsg.FetchResponse {
	resp := &kmsg.FetchResponse{Version: version, Topics: []kmsg.FetchResponseTopic{{Topic: "t"}}}
	for range partitions {
		resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, kmsg.NewFetchResponseTopicPartition())
	}
	return resp
}

func drawFetch(t *rapid.T, file testFile, held *pins) (*kmsg.FetchResponse, [][]Span) {
	resp := kmsg.NewPtrFetchResponse()
	resp.Version = rapid.Int16Range(0, resp.MaxVersion()).Draw(t, "version")
	if rapid.Bool().Draw(t, "brokers") {
		resp.Brokers = []kmsg.FetchResponseBroker{{NodeID: 1, Host: "host"}}
	}
	var records [][]Span
	for range rapid.IntRange(0, 3).Draw(t, "topics") {
		topic := fetchOf(0, rapid.IntRange(0, 4).Draw(t, "partitions")).Topics[0]
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			p.HighWatermark = rapid.Int64().Draw(t, "watermark")
			p.DivergingEpoch.Epoch = rapid.Int32Range(-1, 1).Draw(t, "diverging")
			p.AbortedTransactions = rapid.SampledFrom([][]kmsg.FetchResponseTopicPartitionAbortedTransaction{nil, {}, {{ProducerID: 1}}}).Draw(t, "aborted")
			var spans []Span
			for range rapid.IntRange(0, 3).Draw(t, "spans") {
				size := rapid.SampledFrom([]int{0, 1, 127, maxCopiedSpan, maxCopiedSpan + 1, maxLoadedSpan + 1, loadBudget + 1}).Draw(t, "size")
				at := rapid.IntRange(0, 5000).Draw(t, "at")
				span := Span{Bytes: file.data[at:][:size], Pin: held.take()}
				if kind := rapid.IntRange(0, 3).Draw(t, "kind"); kind >= 2 {
					file.sendable = kind == 2
					span = Span{File: file, Offset: int64(at), Length: size, Pin: span.Pin}
				}
				spans = append(spans, span)
			}
			records = append(records, spans)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, records
}

// finish writes the rest of o while far reads, and checks everything that arrived.
func finish(t failer, o *Output, near, far net.Conn, want []byte) {
	t.Helper()
	written := make(chan error)
	go func() { written <- o.Write(near) }()
	got := make([]byte, len(want))
	must(io.ReadFull(far, got))
	if err := <-written; err != nil || o.Len() != 0 || o.queue != nil {
		t.Fatalf("Write left %d bytes: %v", o.Len(), err)
	}
	wantBytes(t, got, want)
}

func TestSplicedStreamEqualsPlainEncoding(t *testing.T) {
	file := newTestFile(t)
	near, far := socketPair(t)
	raw := must(near.SyscallConn())
	rapid.Check(t, func(t *rapid.T) {
		var o Output
		var held pins
		var want []byte
		written := 0
		for range rapid.IntRange(1, 4).Draw(t, "responses") {
			if rapid.Bool().Draw(t, "fetch") {
				resp, records := drawFetch(t, file, &held)
				want = append(want, addFetch(&o, resp, file, records...)...)
			} else {
				resp := &kmsg.HeartbeatResponse{Version: rapid.Int16Range(0, 4).Draw(t, "version"), ErrorCode: 27}
				o.AddResponse(5, resp)
				want = append(want, plainFrame(5, resp)...)
			}
			if o.Len() != len(want)-written {
				t.Fatalf("Len is %d, want %d", o.Len(), len(want)-written)
			}
			if rapid.Bool().Draw(t, "try") {
				if done := must(o.TryWrite(raw)); done != (o.Len() == 0) {
					t.Fatalf("done is %v with %d bytes left", done, o.Len())
				}
				written = len(want) - o.Len()
			}
		}
		var conn net.Conn = near
		if rapid.Bool().Draw(t, "wrapped") {
			conn = struct{ net.Conn }{near}
		}
		if finish(t, &o, conn, far, want); held != 0 {
			t.Fatalf("%d pins are still held", held)
		}
	})
}

func TestFetchOfMorePiecesThanOneWriteTakes(t *testing.T) {
	file := newTestFile(t)
	near, far := socketPair(t)
	records := make([][]Span, 1500)
	for i := range records {
		records[i] = []Span{{Bytes: file.data[i:][:maxCopiedSpan+1]}}
	}
	var o Output
	want := addFetch(&o, fetchOf(12, len(records)), file, records...)
	raw := must(near.SyscallConn())
	for before := -1; o.Len() != before; { // Nobody reads yet, so this would hang if TryWrite waited.
		before = o.Len()
		if must(o.TryWrite(raw)) {
			t.Fatal("a full socket took everything")
		}
	}
	finish(t, &o, near, far, want)
}

func TestLongRunsOfSmallSpansLeaveTheQueueSmall(t *testing.T) {
	near, far := socketPair(t)
	file := newTestFile(t)
	var held pins
	var spans []Span
	for piece := range slices.Chunk(file.data, 1000) {
		spans = append(spans, Span{Bytes: piece, Pin: held.take()})
	}
	spans[500].Bytes = file.data[:maxCopiedSpan+1]
	var o Output
	want := addFetch(&o, fetchOf(12, 2), file, spans[:len(spans)-3], spans[len(spans)-3:])
	if inline := len(o.queue.inline); inline > maxInlineRun || held != 1 || o.Memory() != len(want)-spans[500].Len() {
		t.Fatalf("of %d bytes, %d are inline and %d are counted as copies; %d pins are held", len(want), inline, o.Memory(), held)
	}
	finish(t, &o, near, far, want)
}

func TestTryWriteStopsBeforeAFile(t *testing.T) {
	file := newTestFile(t)
	near, _ := socketPair(t)
	var o Output
	var held pins
	addFetch(&o, fetchOf(4, 1), file, []Span{{File: file, Length: 10, Pin: held.take()}})
	for range 2 {
		if must(o.TryWrite(must(near.SyscallConn()))) || o.Len() != 10 {
			t.Fatalf("%d bytes are left, want the file's 10", o.Len())
		}
	}
	if o.Discard(); held != 0 || o.Len() != 0 {
		t.Fatalf("Discard left %d pins and %d bytes", held, o.Len())
	}
}

func TestTryWriteAllocatesNothing(t *testing.T) {
	near, _ := socketPair(t)
	raw, resp := must(near.SyscallConn()), kmsg.NewPtrHeartbeatResponse()
	// A file span at the end keeps the queue out of its pool, which the race detector empties at random.
	var o Output
	defer o.Discard()
	o.AddFetchResponse(1, fetchOf(12, 1), [][]Span{{{Bytes: make([]byte, 8<<20)}, {File: testFile{}, Length: 1}}})
	if n := testing.AllocsPerRun(100, func() { o.AddResponse(1, resp); must(o.TryWrite(raw)) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func TestFailedWritesReleaseTheirPins(t *testing.T) {
	file := newTestFile(t)
	for _, size := range []int{10, maxLoadedSpan + 1} {
		for _, file.sendable = range []bool{false, true} {
			near, _ := socketPair(t)
			var o Output
			var held pins
			beyondEnd := Span{File: file, Offset: int64(len(file.data) - 5), Length: size, Pin: held.take()}
			o.AddFetchResponse(1, fetchOf(12, 1), [][]Span{{beyondEnd, {Bytes: file.data, Pin: held.take()}}})
			if err := o.Write(near); err == nil || errors.Is(err, io.EOF) || held != 0 {
				t.Fatalf("a truncated file gave %v and left %d pins", err, held)
			}
		}
	}

	near, _ := socketPair(t)
	var o Output
	var held pins
	o.AddFetchResponse(1, fetchOf(12, 1), [][]Span{{{Bytes: file.data, Pin: held.take()}}})
	if err := near.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if _, err := o.TryWrite(must(near.SyscallConn())); !errors.Is(err, syscall.EPIPE) || held != 0 {
		t.Fatalf("a closed socket gave %v and left %d pins", err, held)
	}
}

func TestResponseThatCannotBeEncodedFailsTheWrite(t *testing.T) {
	near, _ := socketPair(t)
	var o Output
	o.AddResponse(1, &kmsg.FindCoordinatorResponse{Host: strings.Repeat("h", 1<<15)})
	if o.Len() == 0 {
		t.Fatal("nothing tells the caller to write")
	}
	if err := o.Write(near); err == nil {
		t.Fatal("the response was dropped silently")
	}
}

func TestApiVersionsHeaderNeverHasTags(t *testing.T) {
	near, far := socketPair(t)
	resp := kmsg.NewPtrApiVersionsResponse()
	for resp.Version = 0; resp.Version <= resp.MaxVersion(); resp.Version++ {
		var o Output
		o.AddResponse(7, resp)
		body := resp.AppendTo(nil)
		finish(t, &o, near, far, append([]byte{0, 0, 0, byte(4 + len(body)), 0, 0, 0, 7}, body...))
	}
}

func TestEmptyBytesAreNeverNull(t *testing.T) {
	near, far := socketPair(t)
	var o Output
	o.AddFetchResponse(1, fetchOf(4, 1), nil)
	o.AddResponse(1, &kmsg.SyncGroupResponse{})
	o.AddResponse(1, &kmsg.SASLAuthenticateResponse{})
	if err := o.Write(near); err != nil {
		t.Fatal(err)
	}
	for i := range 3 {
		var size uint32
		if err := binary.Read(far, binary.BigEndian, &size); err != nil {
			t.Fatal(err)
		}
		frame := make([]byte, size)
		if must(io.ReadFull(far, frame)); !bytes.HasSuffix(frame, []byte{0, 0, 0, 0}) {
			t.Errorf("response %d ends in a null: %x", i, frame)
		}
	}
}

func BenchmarkAddFetchResponse(b *testing.B) {
	resp, records := fetchOf(17, 1000), make([][]Span, 1000)
	for i := range records {
		records[i] = []Span{{Bytes: make([]byte, 480)}}
	}
	b.ReportAllocs()
	for b.Loop() {
		var o Output
		o.AddFetchResponse(1, resp, records)
		o.Discard()
	}
}
