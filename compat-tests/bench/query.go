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

func (q query) measure(on *contender, duration time.Duration, into sample) error {
	var done repeats
	spent, err := on.meter(func() (err error) {
		done, err = q.repeat(on, duration)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", q.name, err)
	}
	spent.elapsed = done.waited
	q.note(into, spent, done.count)
	return nil
}

type repeats struct {
	count  int
	waited time.Duration // for whole replies
}

// repeat asks the first node, one request at a time and at least once, until it has waited so long.
func (q query) repeat(on *contender, duration time.Duration) (done repeats, err error) {
	w, err := dial(on.Nodes[0].Addr)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	if err := w.SetDeadline(time.Now().Add(duration + harness.Patience)); err != nil {
		return done, err
	}
	frame, _ := w.Frame(q.request)
	q.response.SetVersion(q.request.GetVersion())
	var checked []byte
	for ; done.count == 0 || done.waited < duration; done.count++ {
		start := time.Now()
		if _, err := w.Write(frame); err != nil {
			return done, err
		}
		if err := w.readReply(); err != nil {
			return done, err
		}
		if done.waited += time.Since(start); bytes.Equal(w.reply, checked) {
			continue
		}
		if err := w.decodeReply(q.response); err != nil {
			return done, err
		}
		if right := q.right(); right != q.want {
			return done, fmt.Errorf("the reply has %d right entries, not %d", right, q.want)
		}
		checked = append(checked[:0], w.reply...)
	}
	return done, nil
}
