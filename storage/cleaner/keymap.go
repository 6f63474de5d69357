package cleaner

import (
	"hash/maphash"
	"math"
	"math/bits"
)

const (
	slotBytes  = 16
	firstSlots = 1 << 8
)

// keyMap gives the latest offset of each key, in bounded memory. Keys are told apart by 96 bits of
// hash under seeds that are new for each pass, so that no client can aim at a collision.
type keyMap struct {
	seeds    [2]maphash.Seed
	slots    []slot
	used     int
	maxSlots int
	base     int64 // offsets are stored as their distance above it
}

type slot struct {
	high     uint64
	low      uint32
	distance uint32 // 0 in an empty slot
}

func newKeyMap(maxBytes int64) *keyMap {
	// While the table doubles, the old one is still there.
	maxSlots := int(maxBytes / slotBytes * 2 / 3)
	size := maxSlots
	for size > firstSlots {
		size /= 2
	}
	return &keyMap{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, slots: make([]slot, size), maxSlots: maxSlots}
}

func (m *keyMap) hash(key []byte) (high uint64, low uint32) {
	return maphash.Bytes(m.seeds[0], key), uint32(maphash.Bytes(m.seeds[1], key))
}

// find returns the slot that holds the hash, or the empty one where it belongs.
func (m *keyMap) find(high uint64, low uint32) *slot {
	at, _ := bits.Mul64(high, uint64(len(m.slots)))
	for {
		if s := &m.slots[at]; s.distance == 0 || s.high == high && s.low == low {
			return s
		}
		if at++; at == uint64(len(m.slots)) {
			at = 0
		}
	}
}

// put returns false if there is no room. Offsets must rise.
func (m *keyMap) put(key []byte, offset int64) bool {
	if m.used == 0 {
		m.base = offset - 1
	}
	if offset-m.base > math.MaxUint32 {
		return false
	}
	high, low := m.hash(key)
	s := m.find(high, low)
	if s.distance == 0 {
		if m.used >= len(m.slots)/4*3 {
			if !m.grow() {
				return false
			}
			s = m.find(high, low)
		}
		m.used++
	}
	*s = slot{high, low, uint32(offset - m.base)}
	return true
}

func (m *keyMap) grow() bool {
	old := m.slots
	if 2*len(old) > m.maxSlots {
		return false
	}
	m.slots = make([]slot, 2*len(old))
	for _, s := range old {
		if s.distance != 0 {
			*m.find(s.high, s.low) = s
		}
	}
	return true
}

// supersedes reports whether the map has a later record with the key.
func (m *keyMap) supersedes(key []byte, offset int64) bool {
	s := m.find(m.hash(key))
	return s.distance != 0 && m.base+int64(s.distance) > offset
}
