package broker

import (
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/memory"
	"github.com/weirmq/weir/protocol"
)

// maxUnansweredPartitions bounds what one connection may have in flight. Beyond it the node stops reading.
const maxUnansweredPartitions = 16 << 10

var errAborted = errors.New("the connection was given up")

// queuedReply answers a request that the connection did not wait for: a Produce or an OffsetCommit.
type queuedReply interface {
	key() kmsg.Key
	finished() bool
	weight() int
	stopwatch() *timing
	encode(out *protocol.Output)
}

// replyQueue sends a connection's queued replies in the order of their requests. Whoever
// completes a reply writes it, together with all that are ready behind it.
type replyQueue struct {
	socket *net.TCPConn
	raw    syscall.RawConn
	ready  *readyConns
	listed atomic.Bool // in ready
	budget *budget
	// unread is held while the socket is full, for the output and the replies that may gather behind it.
	unread memory.Holding

	mu         sync.Mutex
	progressed sync.Cond
	waiting    []queuedReply
	partitions int // in waiting
	// out belongs to the writer while writing is set, and to the connection's goroutine once drained.
	out     protocol.Output
	writing bool
	err     error
	dropped bool // for want of memory
}

func (q *replyQueue) init(socket *net.TCPConn, raw syscall.RawConn, ready *readyConns, budget *budget) {
	q.socket, q.raw, q.ready, q.budget, q.progressed.L = socket, raw, ready, budget, &q.mu
}

// add queues a reply, first waiting for room and for requests of another kind.
func (q *replyQueue) add(reply queuedReply) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for (q.partitions > maxUnansweredPartitions || len(q.waiting) > 0 && q.waiting[0].key() != reply.key()) && q.err == nil {
		q.progressed.Wait()
	}
	if q.err != nil {
		return sendFailure(q.err)
	}
	q.waiting = append(q.waiting, reply)
	q.partitions += reply.weight()
	return nil
}

// drain waits until every reply has been sent.
func (q *replyQueue) drain() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for (len(q.waiting) > 0 || q.writing) && q.err == nil {
		q.progressed.Wait()
	}
	return sendFailure(q.err)
}

// flush sends the replies that are ready. It never waits for the client.
func (q *replyQueue) flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writing || q.err != nil {
		return
	}
	count, timed := 0, timingRun{}
	for _, reply := range q.waiting {
		if !reply.finished() {
			break
		}
		q.partitions -= reply.weight()
		timed.add(reply.stopwatch())
		reply.encode(&q.out)
		count++
	}
	if count == 0 {
		return
	}
	timed.finish()
	q.waiting = slices.Delete(q.waiting, 0, count)
	if done, err := q.out.TryWrite(q.raw); err != nil {
		q.fail(err)
	} else if !done {
		q.writing = true
		if q.dropped = !q.budget.holdReply(&q.unread, &q.out, maxUnansweredPartitions*entryBytes/2); q.dropped {
			q.fail(errAborted)
		}
		go q.writeRest()
	}
	q.progressed.Broadcast()
}

func (q *replyQueue) writeRest() {
	err := q.out.Write(q.socket)
	q.mu.Lock()
	q.unread.Release()
	if q.writing = false; err != nil {
		q.fail(err)
	}
	q.progressed.Broadcast()
	q.mu.Unlock()
	q.flush()
}

// fail wakes whatever waits on the socket. Shutting it down fails only if it is closed already.
func (q *replyQueue) fail(err error) {
	if q.err == nil {
		q.err = err
		_, _ = q.socket.CloseRead(), q.socket.CloseWrite()
		q.progressed.Broadcast()
	}
}

func (q *replyQueue) abort() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.fail(errAborted)
}

func (q *replyQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.fail(errAborted)
	for q.writing {
		q.progressed.Wait()
	}
	q.out.Discard()
}

// readyConns lists the connections with a reply to send. They are flushed after a whole group
// commit has been acknowledged, so each costs one write.
type readyConns struct {
	mu            sync.Mutex
	queues, spare []*replyQueue
	holds         atomic.Int32
}

func (r *readyConns) add(q *replyQueue) {
	if !q.listed.Swap(true) {
		r.mu.Lock()
		r.queues = append(r.queues, q)
		r.mu.Unlock()
	}
}

// Hold implements replication.ReplyGate.
func (r *readyConns) Hold() { r.holds.Add(1) }

// Release implements replication.ReplyGate.
func (r *readyConns) Release() {
	r.holds.Add(-1)
	r.flush()
}

// flushUnlessHeld leaves the replies to a Release that is about to follow, if one is.
func (r *readyConns) flushUnlessHeld() {
	if r.holds.Load() == 0 {
		r.flush()
	}
}

func (r *readyConns) flush() {
	r.mu.Lock()
	queues := r.queues
	r.queues, r.spare = r.spare, nil
	r.mu.Unlock()
	switch {
	case len(queues) > connsPerSender:
		for some := range slices.Chunk(queues, connsPerSender) {
			go flushEach(some)
		}
	case len(queues) >= manyConns:
		go r.send(queues)
	default:
		r.send(queues)
	}
}

const (
	// manyConns is the number of writes that is worth a goroutine, so that the next sync can start.
	manyConns = 4
	// connsPerSender spreads the writes to a crowd over the cores.
	connsPerSender = 32
)

func (r *readyConns) send(queues []*replyQueue) {
	flushEach(queues)
	clear(queues)
	r.mu.Lock()
	r.spare = queues[:0]
	r.mu.Unlock()
}

func flushEach(queues []*replyQueue) {
	for _, q := range queues {
		q.listed.Store(false)
		q.flush()
	}
}
