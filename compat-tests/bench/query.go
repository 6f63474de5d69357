package main

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// query is a request whose answer does not change. Decoding a large answer costs as much as making
// it, so one that equals the last is not decoded again.
type query struct {
	stage
	request  kmsg.Request
	response kmsg.Response
	want     int
	right    func() int // counts the entries of response that are as they should be
}

// leastRepeats keeps a slow request from being judged by one answer.
const leastRepeats = 5

// measure asks the first node, one request at a time, until it has waited so long. The first answer is
// not timed, so that the broker's background work is not charged for the time that checking it takes.
func (q query) measure(on *contender, duration time.Duration, into sample) error {
	return q.with(on, func(repeat func() (time.Duration, error)) error {
		if _, err := on.settle(); err != nil {
			return err
		}
		var waited time.Duration
		count := 0
		spent, err := on.meter(func() error {
			for ; count < leastRepeats || waited < duration; count++ {
				took, err := repeat()
				if err != nil {
					return err
				}
				waited += took
			}
			return nil
		})
		spent.elapsed = waited
		q.note(into, spent, count)
		return err
	})
}

// check asks the first node once.
func (q query) check(on *contender) error {
	return q.with(on, func(func() (time.Duration, error)) error { return nil })
}

// with asks once, and then lends a function that asks again and returns the wait for the whole reply.
func (q query) with(on *contender, use func(repeat func() (time.Duration, error)) error) error {
	w, err := dial(on.Nodes[0].Addr)
	if err != nil {
		return err
	}
	frame, _ := w.Frame(q.request)
	q.response.SetVersion(q.request.GetVersion())
	var checked []byte
	repeat := func() (time.Duration, error) {
		start := time.Now()
		if _, err := w.Write(frame); err != nil {
			return 0, err
		}
		err := w.readReply()
		waited := time.Since(start)
		if err != nil || bytes.Equal(w.reply, checked) {
			return waited, err
		}
		checked = append(checked[:0], w.reply...)
		if err = w.decodeReply(q.response); err == nil && q.right() != q.want {
			err = fmt.Errorf("the reply has %d right entries, not %d", q.right(), q.want)
		}
		return waited, err
	}
	if err = w.SetDeadline(time.Now().Add(3 * harness.Patience)); err == nil {
		_, err = repeat()
	}
	if err == nil {
		err = use(repeat)
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return fmt.Errorf("%s: %w", q.name, err)
	}
	return nil
}
