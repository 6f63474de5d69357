package vfs

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
)

type block = [BlockSize]byte

var spareBlocks = sync.Pool{New: func() any { return new(block) }}

func recycle(b *block) {
	if b != nil {
		spareBlocks.Put(b)
	}
}

// slot is one block of a file. A nil block reads as zeros.
type slot struct {
	current *block
	before  *block // the synced contents, if changed
	changed bool
}

// node is a directory if entries is not nil, otherwise a file.
type node struct {
	entries, syncedEntries map[string]*node
	changes                []entryChange // since the last sync

	size, syncedSize int64
	slots            []slot
	changed          []int64 // the indexes of the slots changed since the last sync
}

// entryChange is an atomic change to a directory: a creation, a removal or a rename.
type entryChange struct {
	remove, add string
	node        *node
}

func newDirectory() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (c entryChange) apply(entries map[string]*node) {
	if entries[c.remove] == c.node {
		delete(entries, c.remove)
	}
	if c.add != "" {
		entries[c.add] = c.node
	}
}

func (n *node) change(c entryChange) {
	c.apply(n.entries)
	n.changes = append(n.changes, c)
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.entries {
		child.walk(visit)
	}
}

func (n *node) sync() {
	for _, c := range n.changes {
		c.apply(n.syncedEntries)
	}
	for _, index := range n.changed {
		s := &n.slots[index]
		recycle(s.before)
		s.before, s.changed = nil, false
	}
	n.changes, n.changed, n.syncedSize = nil, n.changed[:0], n.size
}

func (n *node) block(index int64) *block {
	if index < int64(len(n.slots)) && n.slots[index].current != nil {
		return n.slots[index].current
	}
	return &zeroBlock
}

// touch remembers what a slot held. Unless it was changed already, that leaves it empty.
func (n *node) touch(index int64) *slot {
	if missing := int(index) + 1 - len(n.slots); missing > 0 {
		n.slots = append(n.slots, make([]slot, missing)...)
	}
	s := &n.slots[index]
	if !s.changed {
		*s, n.changed = slot{before: s.current, changed: true}, append(n.changed, index)
	}
	return s
}

// edit returns a block to change. Its contents are undefined if the caller is to replace them all.
func (n *node) edit(index int64, replace bool) *block {
	old := n.block(index)
	s := n.touch(index)
	if s.current == nil {
		if s.current = spareBlocks.Get().(*block); !replace {
			*s.current = *old
		}
	}
	return s.current
}

func (n *node) resize(size int64) {
	for index := size / BlockSize; size < n.size && index < int64(len(n.slots)); index++ {
		switch kept := size - index*BlockSize; {
		case n.slots[index].current == nil:
		case kept > 0:
			clear(n.edit(index, false)[kept:])
		default:
			s := n.touch(index)
			recycle(s.current)
			s.current = nil
		}
	}
	n.size = size
}

func (n *node) losePower(random *rand.Rand, loss float64) {
	lost := func() bool { return random.Float64() < loss }
	if n.entries != nil {
		n.changes = slices.DeleteFunc(n.changes, func(entryChange) bool { return lost() })
		n.sync()
		n.entries = maps.Clone(n.syncedEntries)
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			n.entries[name].losePower(random, loss)
		}
		return
	}
	slices.Sort(n.changed)
	for _, index := range n.changed {
		switch s := &n.slots[index]; {
		case !lost():
		case random.IntN(3) == 0:
			garbled := n.edit(index, false)
			for i := random.IntN(2) * random.IntN(BlockSize); i < BlockSize; i++ {
				garbled[i] = byte(random.Uint32())
			}
		default:
			s.current, s.before = s.before, s.current
		}
	}
	size := n.size
	if lost() {
		size = n.syncedSize + int64(random.IntN(2))*int64(random.Float64()*float64(size-n.syncedSize))
	}
	n.size = max(size, n.size, n.syncedSize) + 1 // so that resize clears whatever lies beyond the end
	n.resize(size)
	n.sync()
}

type memFile struct {
	mem            *Mem
	node           *node
	path           string
	direct, closed bool
}

func (f *memFile) do(op Op, p []byte, offset int64, run func()) error {
	return f.mem.do(op, f.path, func() error {
		switch {
		case f.closed:
			return syscall.EBADF
		case offset < 0, f.direct && (offset%BlockSize != 0 || len(p)%BlockSize != 0 || address(p)%BlockSize != 0):
			return syscall.EINVAL
		}
		run()
		return nil
	})
}

func (f *memFile) ReadAt(p []byte, offset int64) (done int, err error) {
	err = f.do(OpRead, p, offset, func() {
		held := p[:max(0, min(int64(len(p)), f.node.size-offset))]
		for done < len(held) {
			at := offset + int64(done)
			done += copy(held[done:], f.node.block(at / BlockSize)[at%BlockSize:])
		}
	})
	if err == nil && done < len(p) {
		err = io.EOF
	}
	return done, err
}

var zeroBlock block

func (f *memFile) WriteAt(p []byte, offset int64) (done int, err error) {
	const maxFileBytes = 1 << 32
	if offset > maxFileBytes {
		return 0, syscall.EFBIG
	}
	err = f.do(OpWrite, p, offset, func() {
		for done < len(p) {
			at := offset + int64(done)
			whole := at%BlockSize == 0 && len(p)-done >= BlockSize
			done += copy(f.node.edit(at/BlockSize, whole)[at%BlockSize:], p[done:])
			f.node.size = max(f.node.size, offset+int64(done))
		}
	})
	return done, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, nil, 0, func() { f.node.resize(size) })
}

func (f *memFile) Allocate(size int64) error {
	return f.do(OpTruncate, nil, 0, func() { f.node.resize(max(size, f.node.size)) })
}

func (f *memFile) Sync() error { return f.do(OpSync, nil, 0, f.node.sync) }

func (f *memFile) Descriptor() (int, bool) { return 0, false }

func (f *memFile) Close() error {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	if f.closed {
		return syscall.EBADF
	}
	f.closed = true
	f.mem.open--
	return nil
}
