// Package coordinator runs state machines that are kept in the partitions of an internal topic.
//
// Each partition led by this node is a shard with its own Machine. An operation reads the machine, appends
// records through the Host and builds a reply. Records reach the machine only through Apply, and only
// once the log has taken them, so a failed append changes nothing and recovery runs the same code as live
// traffic. A reply is held until the high watermark passes everything the operation could have seen, so no
// client learns of state that a change of leader could undo.
//
// The core starts no goroutine: a simulator drives it with Lead, Resign, HighWatermarkMoved, Submit, Load
// and Tick. Run and Do are the shell that a real node uses.
package coordinator

import (
	"math"
	"unicode/utf16"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// Machine is the state of one shard during one leader epoch. Its methods, operations and timers never run
// concurrently.
type Machine interface {
	// Apply changes durable state by one record, whose bytes are valid only during the call. producerID
	// is -1 unless the record belongs to a transaction. Apply must not append.
	Apply(record protocol.Record, producerID int64) error
	// ApplyMarker ends a producer's transaction.
	ApplyMarker(producerID int64, commit bool)
	// Start is called once the whole log is applied and committed, before any operation.
	Start()
	// Stop is called when a started machine is discarded. Replies it passes to Host.Reply fail.
	Stop()
}

// Log is one partition of the internal topic, as its leader sees it during one leader epoch.
type Log interface {
	// Bounds returns the first offset and the offset after the last.
	Bounds() (start, end int64)
	// Committed returns the high watermark, or an error once the epoch is over.
	Committed() (int64, error)
	// Scan visits the batches in [from, upto).
	Scan(from, upto int64, each func(protocol.Batch) error) error
	// Append stamps the batch with its offsets and copies it to the log, without waiting for the disk.
	// It returns the offset after the batch.
	Append(batch protocol.Batch, origin producers.Origin, guard producers.Guard) (end int64, err error)
	// MaxBatchBytes is the size of the largest batch the topic takes.
	MaxBatchBytes() int
}

// PartitionFor returns the partition that holds key, by Kafka's rule: Java's hash of the string.
func PartitionFor(key string, partitions int) int32 {
	var hash int32
	for _, r := range key {
		if high, low := utf16.EncodeRune(r); r > math.MaxUint16 {
			hash = 31*(31*hash+high) + low
		} else {
			hash = 31*hash + r
		}
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}
