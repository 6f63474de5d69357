package broker

// outcome is a replication.Waiter that a handler can block on.
type outcome chan error

func newOutcome() outcome { return make(outcome, 1) }

func (o outcome) Done(err error) { o <- err }

type waiterFunc func(error)

// Done implements replication.Waiter.
func (f waiterFunc) Done(err error) { f(err) }
