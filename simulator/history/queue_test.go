package history

import (
	"errors"
	"testing"
	"time"
)

type queueStory struct {
	*Queue
	record Record
}

func (s queueStory) deliver(member string, count int) *Delivery {
	return s.Delivered(Delivery{Record: s.record, Member: member, Count: count, Asked: s.Now()})
}

func (s queueStory) deliverAt(member string, count int, at time.Duration) *Delivery {
	return s.Delivered(Delivery{Record: s.record, Member: member, Count: count, Asked: s.Now(), Received: at, HeldUntil: at + 10})
}

func (s queueStory) settle(d *Delivery, verdict Verdict) {
	s.Judging(d, verdict)
	s.Confirmed(d)
}

func TestQueueViolationsAreFound(t *testing.T) {
	for name, c := range map[string]struct {
		want  error
		story func(queueStory)
	}{
		"accepted":                  {nil, func(s queueStory) { s.settle(s.deliver("a", 1), Accept) }},
		"released, then accepted":   {nil, func(s queueStory) { s.settle(s.deliver("a", 1), Release); s.settle(s.deliver("b", 2), Accept) }},
		"acceptance not confirmed":  {nil, func(s queueStory) { s.Judging(s.deliver("a", 1), Accept); s.deliver("b", 2) }},
		"rejected and buried":       {nil, func(s queueStory) { s.settle(s.deliver("a", 1), Reject); s.Buried(0) }},
		"lock expired":              {nil, func(s queueStory) { s.deliverAt("a", 1, 0); s.settle(s.deliverAt("b", 2, 10), Accept) }},
		"leader changed":            {nil, func(s queueStory) { s.deliverAt("a", 1, 0); s.Disrupted(); s.settle(s.deliverAt("b", 2, 5), Accept) }},
		"late verdict once settled": {nil, func(s queueStory) { a := s.deliver("a", 1); s.settle(s.deliver("b", 2), Accept); s.settle(a, Accept) }},

		"never delivered":        {ErrLost, func(queueStory) {}},
		"released and forgotten": {ErrDropped, func(s queueStory) { s.settle(s.deliver("a", 1), Release) }},
		"rejected and forgotten": {ErrDropped, func(s queueStory) { s.settle(s.deliver("a", 1), Reject) }},
		"buried for no reason":   {ErrInvented, func(s queueStory) { s.settle(s.deliver("a", 1), Accept); s.Buried(0) }},
		"same delivery twice":    {ErrTwoHolders, func(s queueStory) { s.deliver("a", 1); s.deliver("b", 1) }},
		"lock broken":            {ErrTwoHolders, func(s queueStory) { s.deliverAt("a", 1, 0); s.deliverAt("b", 2, 5) }},
		"former holder accepts":  {ErrTwoHolders, func(s queueStory) { a := s.deliver("a", 1); s.deliver("b", 2); s.settle(a, Accept) }},
		"acceptance forgotten":   {ErrRedelivered, func(s queueStory) { s.settle(s.deliver("a", 2), Accept); s.deliver("b", 1) }},
		"a waiting fetch gets it again": {ErrRedelivered, func(s queueStory) {
			s.settle(s.deliver("a", 1), Accept)
			s.Delivered(Delivery{Record: s.record, Member: "b", Count: 2})
		}},
	} {
		h := New(map[string]Policy{"p": Keep})
		h.Acknowledged(h.Sending("p", Write{Key: "k", Value: "v"}), 0)
		s := queueStory{h.NewQueue("p", 5), Record{0, "k", "v"}}
		c.story(s)
		s.Drained(1)
		if err := h.Check(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
