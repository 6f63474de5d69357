package controller

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

const (
	// commitTimeout covers a whole plan, or reading the whole store.
	commitTimeout = 15 * time.Second
	// reviewPeriod is how often recoveries that wait for time to pass are looked at.
	reviewPeriod = 500 * time.Millisecond
)

var (
	errNotController  = toWire(protocol.Errorf(kerr.NotController, "this node is not the controller"))
	errOutcomeUnknown = toWire(protocol.Errorf(kerr.RequestTimedOut, "the controller could not confirm its write to etcd"))

	errDeposed  = errors.New("another node has the election key")
	errRetired  = errors.New("this node is shutting down")
	errIsolated = errors.New("most brokers fell silent at once")
)

// reign is one node's time as the controller. It outlasts outages of the store, through which it
// goes on hearing heartbeats, so the store's return finds nobody to fence.
type reign struct {
	node  *Node
	queue queue
	wake  chan struct{}
	ended chan struct{}

	// Only the deciding goroutine uses these.
	election              metadata.Election
	image                 *metadata.Image
	machine               *machine
	nextRebalance, review time.Time

	// Heartbeats need only what mu guards, which is never held across a decision or a write.
	mu          sync.Mutex
	detector    *detector
	revision    int64
	inspections map[int32][]protocol.PartitionID
	storeDown   bool
}

// rule is the controller until it is deposed or yields, and reports whether it yielded as isolated.
func (n *Node) rule(ctx context.Context, won metadata.Election, how succession) bool {
	now := n.clock.Now()
	r := &reign{
		node: n, wake: make(chan struct{}, 1), ended: make(chan struct{}), election: won,
		detector: newDetector(n.timing, n.id(), now), nextRebalance: now.Add(n.opts.Config.LeaderImbalanceCheckInterval),
	}
	r.detector.follow(n.opts.Images.Image(), now)
	r.detector.inherit(how, now)
	n.reign.Store(r)
	n.observe(won, won.Revision)
	if n.opts.Address != "" {
		n.log.Info("this node is now the controller", zap.String("reason", how.reason()))
	}

	ruling, stop := context.WithCancel(ctx)
	defer n.clock.Link(n.currentTarget().replaced, stop)()
	join := n.start(func() { r.keepTime(ruling) })
	reason := r.run(ruling)
	n.reign.Store(nil)
	stop()
	join()
	if ctx.Err() == nil {
		r.stepDown(ctx, reason)
	}
	r.queue.close()
	close(r.ended)
	return errors.Is(reason, errIsolated)
}

func (r *reign) stepDown(ctx context.Context, reason error) {
	n, vacant := r.node, metadata.Election{Node: none}
	switch {
	case errors.Is(reason, errIsolated):
		vacant.Incarnation = n.incarnation
	case !errors.Is(reason, errRetired):
		n.log.Info("this node is no longer the controller")
		return
	}
	_, err := n.swapElection(ctx, r.election.Revision, vacant)
	n.log.Info("this node yields as the controller", zap.NamedError("reason", reason), zap.Error(err))
}

// run decides until a write fails, takes the key anew to settle what became of that write, and goes on.
func (r *reign) run(ctx context.Context) error {
	for {
		err := r.load(ctx)
		for err == nil {
			err = r.step(ctx)
		}
		for err != nil {
			switch {
			case ctx.Err() != nil, errors.Is(err, errDeposed), errors.Is(err, errIsolated):
				return err
			case r.node.retired.Load():
				return errRetired
			case !errors.Is(err, metadata.ErrConflict):
				r.node.storeWarning.Do(func() {
					r.node.log.Warn("the controller cannot write to etcd; leaders stay as they are", zap.Error(err))
				})
			}
			r.setStoreDown(true)
			err = cmp.Or(r.node.clock.Pause(ctx, retryPause, nil), r.retake(ctx))
		}
	}
}

func (r *reign) retake(ctx context.Context) error {
	current, err := r.node.readElection(ctx)
	if err != nil {
		return err
	}
	if !r.node.holds(current) {
		return errDeposed
	}
	won, err := r.node.swapElection(ctx, current.Revision, r.node.claim())
	if err == nil {
		r.election = won
	}
	return err
}

// load reads the store itself: the node's own image waits for its disks, which may hang.
func (r *reign) load(ctx context.Context) (err error) {
	reading, cancel := r.node.clock.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if r.image, err = metadata.Load(reading, r.node.opts.Store); err != nil {
		return err
	}
	if r.image.Election != r.election {
		return metadata.ErrConflict
	}
	// Any later revision is the write of another user of the store, which no image would ever reach.
	r.image.Revision = r.election.Revision
	now := r.node.clock.Now()
	r.machine = newMachine(r.node.opts.Config, now)
	r.machine.begin(r.image, now)
	r.machine.takeOver(cmp.Or(r.node.opts.ClusterID, r.node.newID().String()))
	async.Wake(r.wake)
	return r.commit(ctx, false)
}

// step waits for work, and decides and commits all that is waiting as one batch.
func (r *reign) step(ctx context.Context) error {
	jobs, err := r.collect(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	v := r.detector.judge()
	for _, j := range jobs {
		j.request.predecessorHeard = j.request.Register != nil && r.detector.hears(j.request.Register.Node.ID)
	}
	r.mu.Unlock()
	now, cfg := r.node.clock.Now(), r.node.opts.Config
	rebalance := cfg.AutoLeaderRebalanceEnable && !now.Before(r.nextRebalance)
	review := len(r.machine.recoveries) > 0 && !now.Before(r.review)
	switch {
	case r.node.retired.Load():
		refuse(jobs, errNotController)
		return errRetired
	case v.isolated:
		refuse(jobs, errNotController)
		return errIsolated
	case len(jobs)+len(v.fence)+len(v.unfence) == 0 && !rebalance && !review:
		return nil
	}

	r.machine.begin(r.image, now)
	r.machine.setFenced(v.unfence, false)
	r.machine.setFenced(v.fence, true)
	replies := make([]reply, len(jobs))
	for i := range jobs {
		replies[i] = r.machine.handle(&jobs[i].request)
	}
	if rebalance {
		r.nextRebalance = now.Add(cfg.LeaderImbalanceCheckInterval)
		r.machine.returnToPreferredLeaders()
	}
	if review {
		r.review = now.Add(reviewPeriod)
		r.machine.reviewRecoveries()
	}
	if err := r.commit(ctx, len(jobs) > 0); err != nil {
		refuse(jobs, errOutcomeUnknown)
		return err
	}
	for i, j := range jobs {
		replies[i].Revision = r.image.Revision
		j.answer(replies[i])
	}
	return nil
}

// commit writes the batch. With confirm, even one that changes nothing checks the election key, so
// that a deposed controller gives no answer from its stale image.
func (r *reign) commit(ctx context.Context, confirm bool) error {
	ctx, cancel := r.node.clock.WithTimeout(ctx, commitTimeout)
	defer cancel()
	next, notes := r.machine.finish()
	store, fence := r.node.opts.Store, metadata.Guard{Key: metadata.ElectionKey, Revision: r.election.Revision}
	var err error
	if plan := next.Diff(r.image); len(plan) > 0 {
		next.Revision, err = plan.Commit(ctx, store, fence, r.image.Revision)
	} else if confirm {
		_, err = store.Commit(ctx, metadata.Txn{Guards: []metadata.Guard{fence}})
	}
	if err != nil {
		return err
	}
	for _, note := range notes {
		r.node.log.Log(note.level, note.text, note.fields...)
	}
	r.node.report(explainChanges(r.image, next, r.machine.lossy))
	r.image = next
	inspections := r.machine.inspections()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.detector.follow(next, r.node.clock.Now())
	r.revision, r.inspections, r.storeDown = next.Revision, inspections, false
	return nil
}

// keepTime advances the detector, also while a write is waiting.
func (r *reign) keepTime(ctx context.Context) {
	for r.node.clock.Pause(ctx, r.node.timing.tick, nil) == nil {
		r.mu.Lock()
		r.detector.advance(r.node.clock.Now())
		r.mu.Unlock()
		async.Wake(r.wake)
	}
}

func (r *reign) heartbeat(beat heartbeat) reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.detector.heartbeat(beat, r.node.clock.Now())
	return reply{Revision: r.revision, Inspect: r.inspections[beat.Node], StoreDown: r.storeDown}
}

func (r *reign) suspect(node int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.detector.suspectNode(node, r.node.clock.Now())
}

func (r *reign) setStoreDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.storeDown = down
}
