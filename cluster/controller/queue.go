package controller

import (
	"context"
	"slices"
	"sync"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
)

// maxBatch bounds the requests that are decided and committed together.
const maxBatch = 256

// job is a request whose sender waits for done to close.
type job struct {
	request request
	reply   reply
	done    chan struct{}
}

func (j *job) answer(rep reply) {
	j.reply = rep
	close(j.done)
}

// queue holds the requests that a controller has yet to look at, one for each waiting sender.
type queue struct {
	mu     sync.Mutex
	jobs   []*job
	closed bool
}

func (q *queue) add(j *job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.jobs = append(q.jobs, j)
	}
	return !q.closed
}

// withdraw reports whether j was still waiting.
func (q *queue) withdraw(j *job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.jobs, j)
	if i >= 0 {
		q.jobs = slices.Delete(q.jobs, i, i+1)
	}
	return i >= 0
}

func (q *queue) take() (jobs []*job, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := min(len(q.jobs), maxBatch)
	jobs = slices.Clone(q.jobs[:count])
	q.jobs = slices.Delete(q.jobs, 0, count)
	return jobs, len(q.jobs) > 0
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	refuse(q.jobs, errNotController)
	q.jobs, q.closed = nil, true
}

func refuse(jobs []*job, answer *protocol.Error) {
	for _, j := range jobs {
		j.answer(reply{Err: answer})
	}
}

func (r *reign) submit(ctx context.Context, req request) reply {
	j := &job{request: req, done: make(chan struct{})}
	if !r.queue.add(j) {
		return reply{Err: errNotController}
	}
	async.Wake(r.wake)
	switch {
	case r.node.clock.Pause(ctx, Forever, j.done) == nil:
		return j.reply
	case r.queue.withdraw(j):
		return reply{Err: errNotController}
	default:
		return reply{Err: errOutcomeUnknown}
	}
}

// collect waits to be woken, and returns the next batch, which may be empty.
func (r *reign) collect(ctx context.Context) ([]*job, error) {
	if err := r.node.clock.Pause(ctx, Forever, r.wake); err != nil {
		return nil, err
	}
	jobs, more := r.queue.take()
	if more {
		async.Wake(r.wake)
	}
	return jobs, nil
}
