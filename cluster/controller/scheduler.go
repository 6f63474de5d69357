package controller

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/weirmq/weir/protocol"
)

// Forever is the period of a pause that only a signal or its context ends.
const Forever time.Duration = -1

// Scheduler is all that a Node knows of time, concurrency and chance. A Node blocks only in Pause
// and in the interfaces of its Options, so a simulator can run it one step at a time.
type Scheduler interface {
	Now() time.Time
	Go(func())
	// Pause waits for the period to pass, for ctx to end, or to receive from early, which may be nil.
	// It returns ctx.Err().
	Pause(ctx context.Context, period time.Duration, early <-chan struct{}) error
	WithTimeout(context.Context, time.Duration) (context.Context, context.CancelFunc)
	// Link calls cancel once ctx ends, unless stop is called first.
	Link(ctx context.Context, cancel context.CancelFunc) (stop func() bool)
	RandomID() protocol.UUID
}

// goroutines is the Scheduler of a real process.
type goroutines struct{}

func (goroutines) Now() time.Time { return time.Now() }

func (goroutines) Go(run func()) { go run() }

func (goroutines) Pause(ctx context.Context, period time.Duration, early <-chan struct{}) error {
	var due <-chan time.Time
	if period != Forever {
		due = time.After(period)
	}
	select {
	case <-due:
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (goroutines) WithTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, limit)
}

func (goroutines) Link(ctx context.Context, cancel context.CancelFunc) func() bool {
	return context.AfterFunc(ctx, cancel)
}

func (goroutines) RandomID() (id protocol.UUID) {
	rand.Read(id[:])
	return id
}

// newID returns a random ID whose text does not start with '-', which tools would take for a flag.
func (n *Node) newID() (id protocol.UUID) {
	for id == (protocol.UUID{}) || id.String()[0] == '-' {
		id = n.clock.RandomID()
	}
	return id
}

// start runs work beside its caller, and returns a function that waits for its end.
func (n *Node) start(work func()) (join func()) {
	ended := make(chan struct{})
	n.clock.Go(func() {
		defer close(ended)
		work()
	})
	return func() { _ = n.clock.Pause(context.Background(), Forever, ended) } // That context never ends.
}
