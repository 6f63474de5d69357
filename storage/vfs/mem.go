package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// ErrStopped is what every operation on a Mem returns once its power is cut or its process killed.
var ErrStopped = errors.New("the machine has stopped")

// Op is a kind of operation, as a fault hook sees it.
type Op string

// The operations of a Mem.
const (
	OpRead     Op = "read" // and everything else that changes nothing
	OpCreate   Op = "create"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpRemove   Op = "remove"
	OpRename   Op = "rename"
	OpSync     Op = "sync"
)

// Mem is a filesystem in memory, as one process sees it. The same seed and calls give the same
// results.
type Mem struct {
	*disk
	stopped   atomic.Bool
	countdown int // changes until it stops; 0 if never
	changes   int
	open      int
	fault     atomic.Pointer[func(Op, string) error]
	locks     map[string]bool
}

// disk is what outlives a process.
type disk struct {
	mu       sync.Mutex
	random   *rand.Rand
	root     *node
	capacity int64
}

// NewMem returns an empty filesystem of 1 TiB.
func NewMem(seed uint64) *Mem {
	random := rand.New(rand.NewPCG(seed, 0)) // a replayable simulation
	return &Mem{disk: &disk{random: random, root: newDirectory(), capacity: 1 << 40}}
}

// SetCapacity sets the total that Space reports. Writes beyond it are not refused.
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// SetFault installs a hook that runs before each operation, with no lock held. An error from it
// fails the operation.
func (m *Mem) SetFault(fault func(op Op, path string) error) { m.fault.Store(&fault) }

// StopAt makes the nth change or sync from now fail with ErrStopped, and everything after it.
func (m *Mem) StopAt(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countdown = n
}

// Stopped reports whether operations now fail with ErrStopped.
func (m *Mem) Stopped() bool { return m.stopped.Load() }

// Changes counts the changes and syncs so far.
func (m *Mem) Changes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changes
}

// OpenFiles counts the files that have not been closed.
func (m *Mem) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.open
}

// Kill stops m and returns the next process's view: what was unsynced is readable and still unsynced.
func (m *Mem) Kill() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped.Store(true)
	return &Mem{disk: m.disk}
}

// PowerCut stops m and returns the filesystem after a reboot. Each unsynced block is kept, dropped
// or garbled, and each unsynced change to a directory is kept or dropped.
func (m *Mem) PowerCut() *Mem {
	next := m.Kill()
	m.mu.Lock()
	defer m.mu.Unlock()
	// Losing all, nothing or a little finds faults that an even coin rarely would.
	loss := []float64{0, 0.1, 0.5, 0.5, 1}[m.random.IntN(5)]
	m.root.losePower(m.random, loss)
	return next
}

// Flip inverts some bits of a byte that a file has, as a decaying disk would: no hook or count sees it.
func (m *Mem) Flip(path string, offset int64, bits byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.find(path).slots[offset/BlockSize].current[offset%BlockSize] ^= bits
}

// Discard stops m, and gives the memory of its disk to other ones. No view of the disk may be used again.
func (m *Mem) Discard() {
	m.Kill()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.root.walk(func(n *node) {
		n.resize(0)
		n.sync()
	})
}

// do runs one operation, unless the hook or a stop fails it.
func (m *Mem) do(op Op, path string, run func() error) (err error) {
	if fault := m.fault.Load(); fault != nil && *fault != nil {
		err = (*fault)(op, path)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if op != OpRead {
		m.changes++
		if m.countdown == 1 {
			m.stopped.Store(true)
		}
		m.countdown = max(m.countdown-1, 0)
	}
	if m.stopped.Load() {
		err = ErrStopped
	}
	if err == nil {
		err = run()
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

func (m *Mem) find(path string) *node {
	n := m.root
	for name := range strings.SplitSeq(filepath.Clean(path), "/") {
		if name != "" && name != "." && n != nil {
			n = n.entries[name]
		}
	}
	return n
}

// on runs an operation on something that must exist.
func (m *Mem) on(op Op, path string, run func(*node) error) error {
	return m.do(op, path, func() error {
		if n := m.find(path); n != nil {
			return run(n)
		}
		return syscall.ENOENT
	})
}

// in runs an operation on a name in a directory that must exist.
func (m *Mem) in(op Op, path string, run func(parent *node, name string) error) error {
	return m.do(op, path, func() error {
		if parent := m.find(filepath.Dir(path)); parent != nil && parent.entries != nil {
			return run(parent, filepath.Base(path))
		}
		return syscall.ENOENT
	})
}

// Open implements FS.
func (m *Mem) Open(path string, flags Flag) (File, error) {
	op := OpRead
	if flags&(Create|Empty) != 0 {
		op = OpCreate
	}
	var f File
	err := m.in(op, path, func(parent *node, name string) error {
		n := parent.entries[name]
		switch {
		case n == nil && flags&Create == 0:
			return syscall.ENOENT
		case n == nil:
			n = &node{}
			parent.change(entryChange{add: name, node: n})
		case n.entries != nil:
			return syscall.EISDIR
		case flags&Empty != 0:
			n.resize(0)
		}
		m.open++
		f = &memFile{mem: m, node: n, path: path, direct: flags&Direct != 0}
		return nil
	})
	return f, err
}

// Mkdir implements FS.
func (m *Mem) Mkdir(path string) error {
	return m.in(OpCreate, path, func(parent *node, name string) error {
		if m.find(path) != nil {
			return syscall.EEXIST
		}
		parent.change(entryChange{add: name, node: newDirectory()})
		return nil
	})
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	return m.on(OpRemove, path, func(n *node) error {
		if len(n.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		m.find(filepath.Dir(path)).change(entryChange{remove: filepath.Base(path), node: n})
		return nil
	})
}

// Rename implements FS.
func (m *Mem) Rename(from, to string) error {
	return m.on(OpRename, from, func(n *node) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		if old := m.find(to); old != nil && len(old.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		m.find(filepath.Dir(from)).change(entryChange{remove: filepath.Base(from), add: filepath.Base(to), node: n})
		return nil
	})
}

// List implements FS.
func (m *Mem) List(dir string) (names []string, err error) {
	err = m.on(OpRead, dir, func(n *node) error {
		if n.entries == nil {
			return syscall.ENOTDIR
		}
		names = slices.Sorted(maps.Keys(n.entries))
		return nil
	})
	return names, err
}

// Size implements FS.
func (m *Mem) Size(path string) (size int64, err error) {
	err = m.on(OpRead, path, func(n *node) error {
		size = n.size
		return nil
	})
	return size, err
}

// SyncDir implements FS.
func (m *Mem) SyncDir(dir string) error {
	return m.on(OpSync, dir, func(n *node) error {
		n.sync()
		return nil
	})
}

// SyncAll implements FS. It syncs only what is under dir, so that each dir can stand for a disk.
func (m *Mem) SyncAll(dir string) error {
	return m.on(OpSync, dir, func(n *node) error {
		n.walk((*node).sync)
		return nil
	})
}

// Lock implements FS.
func (m *Mem) Lock(path string) (io.Closer, error) {
	err := m.in(OpCreate, path, func(*node, string) error {
		if m.locks[path] {
			return ErrLocked
		}
		if m.locks == nil {
			m.locks = map[string]bool{}
		}
		m.locks[path] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	return memLock{m, path}, nil
}

type memLock struct {
	mem  *Mem
	path string
}

func (l memLock) Close() error {
	l.mem.mu.Lock()
	defer l.mem.mu.Unlock()
	delete(l.mem.locks, l.path)
	return nil
}

// Space implements FS. It counts only what is under dir as used.
func (m *Mem) Space(dir string) (total, free int64, err error) {
	err = m.on(OpRead, dir, func(n *node) error {
		total, free = m.capacity, m.capacity
		n.walk(func(n *node) { free -= n.size })
		return nil
	})
	return total, max(free, 0), err
}
