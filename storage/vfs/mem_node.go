package vfs

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
)

type block = [BlockSize]byte

// node is a directory if entries is not nil, otherwise a file.
type node struct {
	entries, syncedEntries map[string]*node
	changes                []entryChange // since the last sync

	size, syncedSize int64
	blocks           map[int64]*block // a missing block reads as zeros
	before           map[int64]*block // the synced contents of the blocks changed since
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
	n.changes, n.before, n.syncedSize = nil, nil, n.size
}

// edit returns a block to change, and remembers what it held.
func (n *node) edit(index int64) *block {
	if n.before == nil {
		n.before = map[int64]*block{}
	}
	if n.blocks == nil {
		n.blocks = map[int64]*block{}
	}
	old := n.blocks[index]
	if _, changed := n.before[index]; !changed {
		n.before[index] = old
	} else if old != nil {
		return old
	}
	fresh := new(block)
	if old != nil {
		*fresh = *old
	}
	n.blocks[index] = fresh
	return fresh
}

func (n *node) resize(size int64) {
	if size < n.size {
		for index := range n.blocks {
			if kept := size - index*BlockSize; kept < BlockSize {
				clear(n.edit(index)[max(kept, 0):])
			}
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
	for _, index := range slices.Sorted(maps.Keys(n.before)) {
		switch {
		case !lost():
		case random.IntN(3) == 0:
			garbled := n.edit(index)
			for i := random.IntN(2) * random.IntN(BlockSize); i < BlockSize; i++ {
				garbled[i] = byte(random.Uint32())
			}
		case n.before[index] == nil:
			delete(n.blocks, index)
		default:
			n.blocks[index] = n.before[index]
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
			b := f.node.blocks[at/BlockSize]
			if b == nil {
				b = &zeroBlock
			}
			done += copy(held[done:], b[at%BlockSize:])
		}
	})
	if err == nil && done < len(p) {
		err = io.EOF
	}
	return done, err
}

var zeroBlock block

func (f *memFile) WriteAt(p []byte, offset int64) (done int, err error) {
	err = f.do(OpWrite, p, offset, func() {
		for done < len(p) {
			at := offset + int64(done)
			done += copy(f.node.edit(at / BlockSize)[at%BlockSize:], p[done:])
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
