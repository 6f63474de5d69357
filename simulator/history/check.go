package history

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// Check returns the first violation. Call it once every partition has had a Whole read: a
// transaction of which nothing was acknowledged as committed or read by then counts as aborted. So
// each transaction must write at least one record to a partition that keeps everything.
func (h *History) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.violation
	for _, name := range slices.Sorted(maps.Keys(h.partitions)) {
		err = cmp.Or(err, h.partitions[name].check())
	}
	for _, name := range slices.Sorted(maps.Keys(h.groups)) {
		err = cmp.Or(err, checkCommits(name, h.groups[name]))
	}
	return err
}

func (w *Write) aborted() bool { return w.Txn != nil && !w.Txn.committed }

func (w *Write) record() Record { return Record{w.offset, w.Key, w.Value} }

func (p *partition) check() error {
	placed := slices.DeleteFunc(slices.Clone(p.writes), func(w *Write) bool { return w.offset < 0 })
	if err := p.checkOrder(placed); err != nil {
		return err
	}
	if p.lastRepeated >= 0 && !slices.ContainsFunc(p.reads, func(r Read) bool { return r.Whole && r.From > p.lastRepeated }) {
		return p.errorf(ErrDuplicated, "%v came again before it expired", p.known[p.lastRepeated])
	}
	slices.SortFunc(placed, func(a, b *Write) int { return cmp.Compare(a.offset, b.offset) })
	latest := map[string]*Write{}
	for _, w := range placed {
		if !w.aborted() {
			latest[w.Key] = w
		}
	}
	for i := range p.reads {
		if err := p.checkRead(&p.reads[i], placed, latest); err != nil {
			return err
		}
	}
	return nil
}

func (p *partition) checkOrder(placed []*Write) error {
	previous := map[string]*Write{}
	for _, w := range placed {
		if w.Producer == "" || w.aborted() {
			continue
		}
		if before := previous[w.Producer]; before != nil && before.offset > w.offset {
			return p.errorf(ErrReordered, "%s sent %v before %v", w.Producer, before.record(), w.record())
		}
		previous[w.Producer] = w
	}
	return nil
}

// checkRead looks for what a read left out. placed is in the order of offsets.
func (p *partition) checkRead(read *Read, placed []*Write, latest map[string]*Write) error {
	if !read.Whole || p.policy == Expire {
		placed = placed[sort.Search(len(placed), func(i int) bool { return placed[i].offset >= read.From }):]
	}
	lastShown := map[string]Record{}
	for _, r := range read.Records {
		lastShown[r.Key] = r
	}
	for _, w := range placed {
		if w.offset >= read.Upto && !read.Whole {
			break
		}
		_, shown := slices.BinarySearchFunc(read.Records, w.offset, func(r Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
		switch {
		case shown, w.aborted() && (read.ReadCommitted || p.policy == Compact):
		case p.policy != Compact || latest[w.Key] == w && w.Value != "":
			return p.errorf(ErrLost, "%s read offsets %d to %d without %v", read.Reader, read.From, read.Upto, w.record())
		case read.Whole && latest[w.Key] == w && lastShown[w.Key].Value != "":
			return p.errorf(ErrResurrected, "%s read %v, but not the tombstone at offset %d", read.Reader, lastShown[w.Key], w.offset)
		}
	}
	return nil
}
