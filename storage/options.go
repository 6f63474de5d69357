package storage

import (
	"cmp"
	"crypto/rand"
	"io"
	"runtime"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/storage/vfs"
)

// Options are what a store needs from outside. Only Config is required.
type Options struct {
	Config *config.Broker
	Dirs   []string // Config.LogDirs if empty
	FS     vfs.FS
	Logger *zap.Logger
	Now    func() time.Time
	Random io.Reader // for directory IDs
	Limits Limits
}

// Limits size the machinery. A zero field takes its default. Small values let a test reach, with
// little data, the paths that otherwise take gigabytes.
type Limits struct {
	ChunkBytes   int64 // the unit of the tail cache, a multiple of 4096
	CacheBytes   int64 // the tail cache of each directory
	ReadBytes    int64 // the read cache of the whole store
	JournalBytes int64 // the journal of each directory, a multiple of 4096
	DirectBytes  int64 // the shortest run that is written to a segment past the page cache
	AlignedBytes int64 // the smallest batch that is aligned in the journal, at a cost of half a block
	ScanBytes    int64 // how much of a file recovery and moves read at once
	Writers      int   // how many goroutines write one directory's segments at once
	OpenFiles    int
	Producers    int64 // how many all logs together remember
	IndexEntries int   // how many wait in the checkpoint before they earn a write to the index file
}

// SmallLimits returns limits for simulations.
func SmallLimits() Limits {
	return Limits{
		ChunkBytes: 4 * blockSize, CacheBytes: 64 * blockSize, JournalBytes: 96 * blockSize, DirectBytes: 2 * blockSize,
		AlignedBytes: blockSize, ReadBytes: 24 * blockSize, ScanBytes: 8 * blockSize, Writers: 3, OpenFiles: 6, IndexEntries: 2,
	}
}

func (o Options) withDefaults() Options {
	if len(o.Dirs) == 0 {
		o.Dirs = o.Config.LogDirs
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	o.FS = cmp.Or[vfs.FS](o.FS, vfs.OS{})
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	o.Random = cmp.Or(o.Random, rand.Reader)
	l := &o.Limits
	l.ChunkBytes = cmp.Or(l.ChunkBytes, 2<<20) // one huge page
	l.CacheBytes = cmp.Or(l.CacheBytes, max(o.Config.LogTailCacheBytes/int64(max(len(o.Dirs), 1)), 4*l.ChunkBytes))
	l.ReadBytes = cmp.Or(l.ReadBytes, o.Config.MemoryShares().Reads)
	l.DirectBytes = cmp.Or(l.DirectBytes, 128<<10)
	l.AlignedBytes = cmp.Or(l.AlignedBytes, 32<<10)
	l.ScanBytes = cmp.Or(l.ScanBytes, 1<<20)
	// Writing segments is up to a quarter of the work, and each writer has a chunk to itself.
	l.Writers = cmp.Or(l.Writers, max(min(runtime.GOMAXPROCS(0)/4, int(l.CacheBytes/l.ChunkBytes/8), maxOverlap), 1))
	l.IndexEntries = cmp.Or(l.IndexEntries, 64)
	l.Producers = cmp.Or(l.Producers, o.Config.MemoryShares().Producers/producerBytes)
	l.OpenFiles = cmp.Or(l.OpenFiles, defaultOpenFiles())
	return o
}

// defaultOpenFiles leaves most descriptors to connections.
func defaultOpenFiles() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return 64
	}
	return int(min(limit.Cur/8, 8192))
}

// The tail holds retainedBytes after a flush, and then grows by at most backlogBytes before writers wait.
func (l Limits) retainedBytes() int64 { return l.CacheBytes / 2 }
func (l Limits) backlogBytes() int64  { return l.CacheBytes / 2 }
func (l Limits) flushBytes() int64    { return l.CacheBytes / 5 }

// lendableBytes is how much that has left the tail readers may keep, before reads copy instead.
func (l Limits) lendableBytes() int64 { return l.CacheBytes / 2 }

func (l Limits) journalBytes(diskBytes int64) int64 {
	return cmp.Or(l.JournalBytes, alignUp(min(max(diskBytes/16, 1<<20), 256<<20)))
}
