package broker

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// alwaysReadable is a socket that never makes its reader wait.
type alwaysReadable struct{ syscall.RawConn }

func (alwaysReadable) Read(read func(fd uintptr) bool) error {
	for !read(0) {
	}
	return nil
}

// FuzzRequestFrames sends frames of the given sizes and then any bytes, cut anywhere. The reader must
// return exactly those frames, and give back all that it took of the budget.
func FuzzRequestFrames(f *testing.F) {
	const maxFrame = 600_000
	cfg := must(config.FromMap(map[string]string{"memory.max.bytes": "67108864", "socket.request.max.bytes": "600000", "queued.max.request.bytes": "4000000"}))
	pattern := make([]byte, maxFrame+256)
	for i := range pattern {
		pattern[i] = byte(i % 251)
	}
	f.Add([]byte{0, 3, 16, 40, 90, 250, 1}, []byte{0, 0, 0, 2, 7}, []byte{0, 1, 200, 16}, false)
	f.Add([]byte{5, 40}, []byte{0x7f, 0, 0, 0}, []byte{3}, true)
	f.Fuzz(func(t *testing.T, sizes, last, cuts []byte, noReadAhead bool) {
		var stream []byte
		for i, size := range sizes[:min(len(sizes), 12)] {
			length := int(size) * int(size) * 9
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(length)), pattern[i:][:length]...)
		}
		stream = append(stream, last...)
		b := newBudget(cfg)
		if noReadAhead {
			b.readAhead.Charge(b.readAhead.Size())
		}
		before := b.readAhead.Used()
		var r frameReader
		r.init(alwaysReadable{}, maxFrame, b)
		unread := stream
		r.receive = func(_ uintptr, into []byte) (int, error) {
			if len(cuts) > 0 {
				size := int(cuts[0])
				if cuts = cuts[1:]; size == 0 {
					return 0, syscall.EAGAIN
				}
				into = into[:min(len(into), size*size)]
			}
			n := copy(into, unread)
			unread = unread[n:]
			return n, nil
		}
		for {
			frame, ok := r.buffered()
			if !ok {
				var err error
				frame, err = r.next(t.Context())
				ok = err == nil
			}
			whole := len(stream) >= lengthSize && int(binary.BigEndian.Uint32(stream)) <= min(len(stream)-lengthSize, maxFrame)
			if ok != whole || ok && !bytes.Equal(frame, stream[lengthSize:][:binary.BigEndian.Uint32(stream)]) {
				t.Fatalf("read %d bytes (%v) from a stream that starts %.4x and has %d", len(frame), ok, stream, len(stream))
			}
			if !ok {
				break
			}
			stream = stream[lengthSize+len(frame):]
		}
		if r.release(); b.readAhead.Used() != before || b.frames.Used() != 0 || b.largeFrames.Used() != 0 {
			t.Fatalf("the pools are left with %d, %d and %d bytes", b.readAhead.Used()-before, b.frames.Used(), b.largeFrames.Used())
		}
	})
}

func allocatedBy(run func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

// FuzzRequestLimits checks the estimates on which a request is admitted against what decoding really does.
func FuzzRequestLimits(f *testing.F) {
	write := produceRequest("t", protocol.Batch("records"), nil)
	write.TransactionID = new("id")
	write.Topics[0].Partitions[0].UnknownTags.Set(7, []byte("tag"))
	read := &kmsg.FetchRequest{Topics: []kmsg.FetchRequestTopic{{Topic: "t", Partitions: make([]kmsg.FetchRequestTopicPartition, 2)}},
		ForgottenTopics: []kmsg.FetchRequestForgottenTopic{{Partitions: []int32{1}}}}
	for _, req := range []kmsg.Request{write, read, &kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, 3)}, kmsg.NewPtrCreateTopicsRequest()} {
		for _, version := range []int16{3, 9, 13} {
			req.SetVersion(min(version, req.MaxVersion()))
			f.Add(uint8(req.Key()), uint8(req.GetVersion()), req.AppendTo(nil), uint8(0), uint8(0))
		}
	}
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte, filler, kibibytes uint8) {
		req := kmsg.RequestForKey(int16(key))
		if req == nil || int16(version) > req.MaxVersion() || key == 0 && version < 3 {
			return
		}
		req.SetVersion(int16(version))
		body = slices.Concat(body, bytes.Repeat([]byte{filler}, int(kibibytes%16)<<10))
		var err error
		allocated := allocatedBy(func() { err = req.ReadFrom(body) })
		const slack = 256 << 10 // The fuzzer's own goroutines allocate too.
		if expected := decodingGrowth()[key] * int64(len(body)); allocated > 2*expected+slack {
			t.Fatalf("decoding %d bytes took %d, and about %d were expected", len(body), allocated, expected)
		}
		if err != nil {
			return
		}
		counted, listed := countRequestEntries(req), countEntries(reflect.ValueOf(req).Elem())
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			counted, listed = countProduceEntries(req, body), len(produce.Topics)
			for _, topic := range produce.Topics {
				listed += len(topic.Partitions)
			}
		}
		if counted < listed && (key == 0 || len(body) < nameBytesPerEntry) { // Long names are weighed differently.
			t.Fatalf("counted %d entries, and there are %d", counted, listed)
		}
	})
}
