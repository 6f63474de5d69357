package history

import (
	"errors"
	"testing"
)

// script builds the history of one partition, and of one group's offset.
type script struct{ *History }

// write sends key=value in order with all other writes. It is acknowledged unless offset is -1.
func (s script) write(offset int64, key, value string, txn *Txn) Record {
	w := s.Sending("p", Write{Key: key, Value: value, Producer: "producer", Txn: txn})
	if offset >= 0 {
		s.Acknowledged(w, offset)
	}
	return Record{offset, key, value}
}

func (s script) whole(from int64, records ...Record) {
	s.Saw("p", Read{From: from, Upto: from + int64(len(records)), ReadCommitted: true, Whole: true, Records: records})
}

func (s script) txn(asked, acknowledged bool) *Txn {
	txn := new(Txn)
	if asked {
		s.Committing(txn)
	}
	if acknowledged {
		s.Committed(txn)
	}
	return txn
}

func (s script) commit(offset int64, txn *Txn) {
	s.CommittedOffset(s.CommittingOffset("g", offset, txn))
}

func at(offset int64, r Record) Record {
	r.Offset = offset
	return r
}

func TestEachBrokenPromiseIsFoundAndNoKeptOne(t *testing.T) {
	for name, c := range map[string]struct {
		policy Policy
		want   error
		play   func(script)
	}{
		"all there":             {Keep, nil, func(s script) { s.whole(0, s.write(0, "k", "a", nil), s.write(1, "k", "b", nil)) }},
		"unacknowledged absent": {Keep, nil, func(s script) { s.write(-1, "k", "a", nil); s.whole(0) }},
		"tail lost":             {Keep, ErrLost, func(s script) { a := s.write(0, "k", "a", nil); s.write(1, "k", "b", nil); s.whole(0, a) }},
		"head lost":             {Keep, ErrLost, func(s script) { s.write(0, "k", "a", nil); s.whole(1) }},
		"head expired":          {Expire, nil, func(s script) { s.write(0, "k", "a", nil); s.whole(1) }},
		"skipped by one reader": {Keep, ErrLost, func(s script) { s.whole(0, s.write(0, "k", "a", nil)); s.Saw("p", Read{Upto: 1}) }},
		"read, then lost": {Keep, ErrLost, func(s script) {
			s.Saw("p", Read{Upto: 1, Records: []Record{at(0, s.write(-1, "k", "a", nil))}})
			s.whole(0)
		}},
		"duplicated":                 {Keep, ErrDuplicated, func(s script) { a := s.write(0, "k", "a", nil); s.whole(0, a, at(1, a)) }},
		"repeated before it expired": {Expire, ErrDuplicated, func(s script) { a := s.write(0, "k", "a", nil); s.whole(0, a, at(1, a)) }},
		"repeated after it expired":  {Expire, nil, func(s script) { s.whole(1, at(1, s.write(0, "k", "a", nil))) }},
		"reordered":                  {Keep, ErrReordered, func(s script) { a := s.write(1, "k", "a", nil); s.whole(0, s.write(0, "k", "b", nil), a) }},
		"overwritten":                {Keep, ErrTwoValues, func(s script) { s.write(0, "k", "a", nil); s.whole(0, at(0, s.write(-1, "k", "b", nil))) }},
		"invented":                   {Keep, ErrInvented, func(s script) { s.whole(0, Record{0, "k", "a"}) }},
		"replicas differ": {Opaque, ErrTwoValues, func(s script) {
			s.whole(0, Record{0, "k", "a"})
			s.whole(0, Record{0, "k", "b"})
		}},

		"abort hidden":    {Keep, nil, func(s script) { s.write(0, "k", "a", s.txn(false, false)); s.whole(0) }},
		"abort shown":     {Keep, ErrUncommitted, func(s script) { s.whole(0, s.write(0, "k", "a", s.txn(false, false))) }},
		"commit hidden":   {Keep, ErrLost, func(s script) { s.write(0, "k", "a", s.txn(true, true)); s.whole(0) }},
		"doubtful hidden": {Keep, nil, func(s script) { s.write(0, "k", "a", s.txn(true, false)); s.whole(0) }},
		"doubtful torn": {Keep, ErrLost, func(s script) {
			txn := s.txn(true, false)
			s.whole(0, s.write(0, "k", "a", txn))
			s.write(1, "k", "b", txn)
		}},

		"superseded": {Compact, nil, func(s script) { s.write(0, "k", "a", nil); s.whole(0, s.write(1, "k", "b", nil)) }},
		"last lost":  {Compact, ErrLost, func(s script) { s.write(0, "j", "a", nil); s.whole(0, s.write(1, "k", "b", nil)) }},
		"superseded by an abort": {Compact, ErrLost, func(s script) {
			s.write(0, "k", "a", nil)
			s.write(1, "k", "b", s.txn(false, false))
			s.whole(0)
		}},
		"deleted":     {Compact, nil, func(s script) { s.write(0, "k", "a", nil); s.write(1, "k", "", nil); s.whole(0) }},
		"resurrected": {Compact, ErrResurrected, func(s script) { s.whole(0, s.write(0, "k", "a", nil)); s.write(1, "k", "", nil) }},

		"promised and absent": {Keep, ErrLost, func(s script) { s.Acknowledged(s.Sending("p", Write{Value: "a"}), -1); s.whole(0) }},
		"promised and there":  {Keep, nil, func(s script) { s.Acknowledged(s.Sending("p", Write{Value: "a"}), -1); s.whole(0, Record{Value: "a"}) }},
		"at rest":             {Keep, nil, func(s script) { s.Settled("p", Ends{"1", 5, 5}, Ends{"2", 5, 5}) }},
		"stuck":               {Keep, ErrStuck, func(s script) { s.Settled("p", Ends{"1", 5, 5}, Ends{"2", 3, 5}) }},
		"diverged":            {Keep, ErrDiverged, func(s script) { s.Settled("p", Ends{"1", 5, 5}, Ends{"2", 4, 4}) }},
		"hole in the middle": {Keep, ErrLost, func(s script) {
			a, _, c := s.write(0, "k", "a", nil), s.write(1, "k", "b", nil), s.write(2, "k", "c", nil)
			s.Saw("p", Read{Upto: 3, Records: []Record{a, c}})
		}},
		"from an earlier life": {Keep, ErrInvented, func(s script) {
			s.Add("again", Keep)
			s.Saw("again", Read{Upto: 1, Records: []Record{s.write(0, "k", "a", nil)}})
		}},

		"handed over": {Keep, nil, func(s script) {
			s.Assigned("g", Owner{"a", 1})
			early := s.CommittingAs("g", Owner{"a", 1})
			s.Assigned("g", Owner{"b", 2})
			s.CommittedAs(early)
			s.CommittedAs(s.CommittingAs("g", Owner{"b", 2}))
		}},
		"shared": {Keep, ErrTwoOwners, func(s script) { s.Assigned("g", Owner{"a", 1}); s.Assigned("g", Owner{"b", 1}) }},
		"former owner commits": {Keep, ErrTwoOwners, func(s script) {
			s.Assigned("g", Owner{"b", 2})
			s.Assigned("g", Owner{"a", 1})
			s.CommittedAs(s.CommittingAs("g", Owner{"a", 1}))
		}},

		"offset kept":      {Keep, nil, func(s script) { s.commit(1, nil); s.commit(2, s.txn(false, false)); s.FetchedOffset("g", 1) }},
		"offset went back": {Keep, ErrOffsetLost, func(s script) { s.commit(1, nil); s.commit(2, s.txn(true, true)); s.FetchedOffset("g", 1) }},
		"offset aborted":   {Keep, ErrOffsetLost, func(s script) { s.commit(1, s.txn(false, false)); s.FetchedOffset("g", 1) }},
		"offset came late": {Keep, nil, func(s script) { s.CommittingOffset("g", 1, nil); s.commit(2, nil); s.FetchedOffset("g", 1) }},
		"offset seen, then lost": {Keep, ErrOffsetLost, func(s script) {
			s.CommittingOffset("g", 1, nil)
			s.FetchedOffset("g", 1)
			s.FetchedOffset("g", -1)
		}},
	} {
		s := script{New(map[string]Policy{"p": c.policy})}
		c.play(s)
		if err := s.Check(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
