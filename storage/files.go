package storage

import (
	"container/list"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/weirmq/weir/storage/vfs"
)

// fileKind is the suffix of one of a segment's files.
type fileKind string

const (
	logFile   fileKind = ".log"
	indexFile fileKind = ".idx" // not Kafka's .index, whose tools would misread it
	swapFile  fileKind = ".swap"
)

var segmentFiles = [...]fileKind{logFile, indexFile}

// fileCache keeps a bounded number of segment files open, beyond those in use.
type fileCache struct {
	limit  int
	logger *zap.Logger

	total atomic.Int64 // open files, with those that only their users keep

	mu     sync.Mutex
	open   map[fileKey]*openFile
	recent list.List // of *openFile, latest first
}

type fileKey struct {
	segment *segment
	kind    fileKind
}

// openFile stays open until the cache and every user have let go of it.
type openFile struct {
	vfs.File
	path    string
	key     fileKey
	cache   *fileCache
	users   int // the cache is one
	place   *list.Element
	touched bool // since the last sweep
}

// open returns one of a segment's files, to be released. The flags apply unless it is already open.
// The caller holds l.files or dir.io.
func (l *Log) open(s *segment, kind fileKind, flags vfs.Flag) (*openFile, error) {
	c, key := &l.store.files, fileKey{s, kind}
	if f := c.use(key, nil); f != nil {
		return f, nil
	}
	path := l.path(s.fileName(kind))
	file, err := l.store.fs.Open(path, flags)
	if err != nil {
		return nil, err
	}
	c.total.Add(1)
	opened := &openFile{File: file, path: path, key: key, cache: c, users: 1}
	f := c.use(key, opened)
	if f != opened {
		opened.Release()
	}
	c.evict(func(*openFile) bool { return len(c.open) > c.limit })
	return f, nil
}

// crowded reports whether slow readers keep so many files open that no more should be lent to them.
func (c *fileCache) crowded() bool { return c.total.Load() > int64(c.limit+c.limit/8) }

// use returns the cached file. If there is none it caches opened, unless that is nil.
func (c *fileCache) use(key fileKey, opened *openFile) *openFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.open[key]
	switch {
	case f != nil:
		c.recent.MoveToFront(f.place)
	case opened != nil:
		f, c.open[key], opened.place = opened, opened, c.recent.PushFront(opened)
	default:
		return nil
	}
	f.users++
	f.touched = true
	return f
}

// evict drops the least recently used files for as long as they match.
func (c *fileCache) evict(match func(*openFile) bool) {
	for {
		var f *openFile
		c.mu.Lock()
		if oldest := c.recent.Back(); oldest != nil {
			if candidate, ok := oldest.Value.(*openFile); ok && match(candidate) {
				f = c.take(candidate.key)
			}
		}
		c.mu.Unlock()
		if f == nil {
			return
		}
		f.Release()
	}
}

func (c *fileCache) take(key fileKey) *openFile {
	f := c.open[key]
	if f != nil {
		delete(c.open, key)
		c.recent.Remove(f.place)
	}
	return f
}

// sweep closes the files that nobody has used since the last sweep.
func (c *fileCache) sweep() {
	c.evict(func(f *openFile) bool { return !f.touched })
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.open {
		f.touched = false
	}
}

// forget drops the files of segments that are about to be removed, replaced or moved.
func (c *fileCache) forget(segments ...*segment) {
	for _, s := range segments {
		for _, kind := range segmentFiles {
			c.mu.Lock()
			f := c.take(fileKey{s, kind})
			c.mu.Unlock()
			if f != nil {
				f.Release()
			}
		}
	}
}

// Release implements protocol.Releaser.
func (f *openFile) Release() {
	f.cache.mu.Lock()
	f.users--
	last := f.users == 0
	f.cache.mu.Unlock()
	if last {
		f.cache.total.Add(-1)
		// Durability rests on the sync before each checkpoint, not on this.
		if err := f.Close(); err != nil {
			f.cache.logger.Warn("closing a file failed", zap.Error(err))
		}
	}
}
