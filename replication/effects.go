package replication

import "sync"

// effects gathers the calls that a change owes to others, to be made once no lock is held.
// Gathering a whole group commit first also lets each woken fetch see all of it.
type effects struct {
	replies ReplyGate
	acks    []ack
	wakes   []signal
	notices []func()
}

type ack struct {
	waiter Waiter
	err    error
}

var effectsPool = sync.Pool{New: func() any { return new(effects) }}

func (m *Manager) newEffects() *effects {
	fx := effectsPool.Get().(*effects)
	fx.replies = m.options.Replies
	return fx
}

// run makes the calls and recycles fx.
func (fx *effects) run() {
	gated := fx.replies != nil && len(fx.acks)+len(fx.notices) > 0
	if gated {
		fx.replies.Hold()
	}
	for _, a := range fx.acks {
		a.waiter.Done(a.err)
	}
	for _, notice := range fx.notices {
		notice()
	}
	for _, wake := range fx.wakes {
		wake.raise()
	}
	if gated {
		fx.replies.Release()
	}
	*fx = effects{acks: emptied(fx.acks), wakes: emptied(fx.wakes), notices: emptied(fx.notices)}
	effectsPool.Put(fx)
}

// emptied returns s with no elements and no references, keeping its room.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
