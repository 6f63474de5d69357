package clients

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// line is how the client programs read and print a record:
//
//	PARTITION OFFSET TIMESTAMP KEY VALUE [HEADER-NAME HEADER-VALUE]...
//
// Bytes are "null", or "x" followed by hexadecimal. A producer ignores the offset, and compresses
// partition i with h.Codecs[i].
func line(r *kgo.Record) string {
	text := fmt.Sprintf("%d %d %d %s %s", r.Partition, r.Offset, r.Timestamp.UnixMilli(), encode(r.Key), encode(r.Value))
	for _, header := range r.Headers {
		text += " " + header.Key + " " + encode(header.Value)
	}
	return text
}

func encode(data []byte) string {
	if data == nil {
		return "null"
	}
	return "x" + hex.EncodeToString(data)
}

func lines(records []*kgo.Record) []string {
	var all []string
	for _, record := range records {
		all = append(all, line(record))
	}
	return all
}

func input(records []*kgo.Record) string { return strings.Join(lines(records), "\n") + "\n" }

// headers go on every record, since kcat cannot vary them.
var headers = []kgo.RecordHeader{
	{Key: "twice", Value: []byte("first")}, {Key: "twice", Value: []byte("é")}, {Key: "empty", Value: []byte{}}, {Key: "absent"},
}

// awkwardRecords are what one client writes to one partition. All compress well, because some
// clients send a batch uncompressed if compressing does not shrink it.
func awkwardRecords(c client, partition int32) []*kgo.Record {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	filler := bytes.Repeat([]byte(c.name), 200)
	records := []*kgo.Record{
		{Key: everyByte, Value: bytes.Repeat(everyByte, 300)}, // spans several compression blocks
		{Key: nil, Value: filler},
		{Key: filler, Value: nil},
	}
	if !c.lacks.empty {
		records = append(records, &kgo.Record{Key: []byte{}, Value: filler}, &kgo.Record{Key: filler, Value: []byte{}})
	}
	carried := slices.DeleteFunc(slices.Clone(headers), func(header kgo.RecordHeader) bool { return header.Key == c.lacks.header })
	for i, record := range records {
		record.Partition, record.Headers = partition, carried
		record.Timestamp = time.Now().Add(-time.Duration(i%3) * time.Minute)
	}
	return records
}
