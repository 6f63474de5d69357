package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"
)

// Check returns the first violation. Call it once every partition has had a Whole read: a
// transaction of which nothing was acknowledged as committed or read by then counts as aborted. So
// each transaction must write at least one record to a partition that keeps everything.
func (h *History) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.violation != nil {
		return h.violation
	}
	var err error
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
	if p.policy == Keep && slices.ContainsFunc(p.reads, func(r pastRead) bool { return r.Whole }) {
		for _, w := range p.writes {
			if w.promised && w.offset < 0 && !w.aborted() {
				return p.errorf(ErrLost, "nobody read %.24q=%.24q, which was acknowledged", w.Key, w.Value)
			}
		}
	}
	placed := slices.DeleteFunc(slices.Clone(p.writes), func(w *Write) bool { return w.offset < 0 })
	if err := p.checkOrder(placed); err != nil {
		return err
	}
	if p.lastRepeated >= 0 && !slices.ContainsFunc(p.reads, func(r pastRead) bool { return r.Whole && r.From > p.lastRepeated }) {
		return p.errorf(ErrDuplicated, "%v came again before it expired", p.recordAt(p.lastRepeated))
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

// checkRead looks at what a read left out. placed is in the order of offsets.
func (p *partition) checkRead(read *pastRead, placed []*Write, latest map[string]*Write) error {
	from, upto := read.From, read.Upto
	var lastShown map[string]Record
	if read.Whole {
		if upto = math.MaxInt64; p.policy != Expire {
			from = 0
		}
		if p.policy == Compact {
			lastShown = p.lastOfEachKey(read.shown)
		}
	}
	for _, shown := range append(slices.Clip(read.shown), run{upto, upto}) {
		gap := placed[sort.Search(len(placed), func(i int) bool { return placed[i].offset >= from }):]
		for _, w := range gap {
			if w.offset >= min(shown.first, upto) {
				break
			}
			switch {
			case w.aborted() && (read.ReadCommitted || p.policy == Compact):
			case p.policy != Compact || latest[w.Key] == w && w.Value != "":
				return p.errorf(ErrLost, "%s read offsets %d to %d without %v", read.Reader, read.From, read.Upto, w.record())
			case latest[w.Key] == w && lastShown[w.Key].Value != "":
				return p.errorf(ErrResurrected, "%s read %v, but not the tombstone at offset %d", read.Reader, lastShown[w.Key], w.offset)
			}
		}
		from = shown.end
	}
	return nil
}

func (p *partition) lastOfEachKey(shown []run) map[string]Record {
	last := map[string]Record{}
	for _, run := range shown {
		for offset := run.first; offset < run.end; offset++ {
			r := p.recordAt(offset)
			last[r.Key] = r
		}
	}
	return last
}
