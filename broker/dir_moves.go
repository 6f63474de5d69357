package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/storage"
)

// dirMoves is the queue of logs that are to change directory. They move one at a time, and a
// restart forgets those that have not. The zero value is ready.
type dirMoves struct {
	mu      sync.Mutex
	wanted  map[*storage.Log]*dirMove
	queue   []*storage.Log // the keys of wanted in order, less the one being moved
	running bool
}

type dirMove struct {
	dir      string
	copied   atomic.Int64
	outdated atomic.Bool // a later request named another directory
	started  bool
}

type dirMoveProgress struct {
	dir    string
	copied int64
}

// request replaces any earlier wish for the log, and reports whether a worker must be started.
func (m *dirMoves) request(log *storage.Log, dir string) (startWorker bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	earlier := m.wanted[log]
	switch {
	case earlier == nil && log.Dir() == dir, earlier != nil && earlier.dir == dir:
		return false
	case earlier != nil && !earlier.started:
		earlier.dir = dir
		return false
	case earlier != nil:
		earlier.outdated.Store(true)
	case m.wanted == nil:
		m.wanted = map[*storage.Log]*dirMove{}
	}
	m.wanted[log], m.queue = &dirMove{dir: dir}, append(m.queue, log)
	startWorker, m.running = !m.running, true
	return startWorker
}

// next forgets the move that has ended, if any, and starts the next. Nil ends the worker.
func (m *dirMoves) next(ended *storage.Log) (*storage.Log, *dirMove) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if move := m.wanted[ended]; move != nil && move.started {
		delete(m.wanted, ended)
	}
	if m.running = len(m.queue) > 0; !m.running {
		return nil, nil
	}
	log := m.queue[0]
	m.queue, m.wanted[log].started = m.queue[1:], true
	return log, m.wanted[log]
}

func (m *dirMoves) progress() map[*storage.Log]dirMoveProgress {
	m.mu.Lock()
	defer m.mu.Unlock()
	moves := make(map[*storage.Log]dirMoveProgress, len(m.wanted))
	for log, move := range m.wanted {
		moves[log] = dirMoveProgress{move.dir, move.copied.Load()}
	}
	return moves
}

func (n *Node) runDirMoves(ctx context.Context) {
	for log, move := n.dirMoves.next(nil); log != nil && ctx.Err() == nil; log, move = n.dirMoves.next(log) {
		err := n.store.Move(ctx, log, move.dir, func(ctx context.Context, bytes int) error { return n.paceDirMove(ctx, move, bytes) })
		if err != nil && ctx.Err() == nil && !move.outdated.Load() {
			n.log.Error("cannot move a replica to another directory", zap.Stringer("partition", log.Name()), zap.String("dir", move.dir), zap.Error(err))
		}
	}
}

// paceDirMove waits as long as the bytes take at the throttled rate. It waits in slices, so that
// lifting the throttle or cancelling the move takes effect at once.
func (n *Node) paceDirMove(ctx context.Context, move *dirMove, bytes int) error {
	const slice = 100 * time.Millisecond
	move.copied.Add(int64(bytes))
	for owed := float64(bytes); !move.outdated.Load(); {
		perSecond := float64(max(n.config().ReplicaAlterLogDirsIOMaxBytesPerSecond, 1))
		wait := time.Duration(min(owed/perSecond, slice.Seconds()) * float64(time.Second))
		if wait < time.Microsecond {
			return nil
		}
		if !async.Sleep(ctx, wait) {
			return ctx.Err()
		}
		owed -= perSecond * wait.Seconds()
	}
	return context.Canceled
}
