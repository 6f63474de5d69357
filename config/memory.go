package config

import "strconv"

const (
	minMemoryBytes = 64 << 20
	maxMemoryBytes = 1 << 50
)

// MemoryShares are the parts of memory.max.bytes that have no setting of their own, in bytes.
// docs/limits.md lists them with those that have one.
type MemoryShares struct {
	Decoded, Replies, Codecs, Producers, FetchSessions, Transactions int64
	// Reads is the cache through which older records are read.
	Reads int64
	// Decoding is what one request may take for a moment, before its lists can be counted.
	Decoding int64
	// PooledFrame is the largest frame whose buffer is kept for another.
	PooledFrame int64
	// Unsent is what the kernel may hold of one connection's replies.
	Unsent int64
	// Heap is the limit for Go's collector. It leaves an eighth of the budget to the kernel.
	Heap int64
	// Connections and Replicas are counts.
	Connections, Replicas int64
}

// MemoryShares divides the node's budget.
func (b *Broker) MemoryShares() MemoryShares {
	all := b.MemoryMaxBytes
	reads := min(all/16, 256<<20)
	// The tail cache with what unsent replies keep of it, the read cache, very large frames, and one large decompression.
	outsideHeap := min(b.LogTailCacheBytes, all)*3/2 + reads + min(b.QueuedMaxRequestBytes, all)*3/4 + min(all/16, 128<<20)
	return MemoryShares{
		Decoded: all / 16, Replies: all / 16, Codecs: all / 16, Producers: all / 4, FetchSessions: all / 32, Transactions: all / 16,
		Reads: reads, Decoding: all / 3, PooledFrame: all / 128, Unsent: all / 2048,
		Heap:        max(all-all/8-outsideHeap, all/4),
		Connections: all / (32 << 10), Replicas: all / (16 << 10),
	}
}

// deriveMemory lowers the defaults that a small budget cannot afford.
func (b *Broker) deriveMemory(host machine) {
	v, derived := b.view(), b.values.derived
	derived["memory.max.bytes"] = strconv.FormatInt(min(max(host.memoryBytes, minMemoryBytes), maxMemoryBytes), 10)
	all := wholeNumber(v.get("memory.max.bytes"))
	for name, share := range map[string]int64{
		"log.tail.cache.bytes":           all / 16,
		"log.cleaner.dedupe.buffer.size": all / 16,
		"group.coordinator.max.bytes":    all / 8,
		"socket.request.max.bytes":       max(all/4, 2*wholeNumber(v.get("message.max.bytes"))),
	} {
		if share < wholeNumber(tables[ScopeBroker].byName[name].initial) {
			derived[name] = strconv.FormatInt(share, 10)
		}
	}
}
