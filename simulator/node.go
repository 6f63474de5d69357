package simulator

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/cleaner"
	"github.com/weirmq/weir/storage/vfs"
)

// node is a machine, which outlives its processes.
type node struct {
	*simulation
	id      int32
	disk    *vfs.Mem
	process *process // nil while the node is down
	// wiped is set from the loss of the disk until the controller has heard of it.
	wiped bool
}

// ending is a way for a process to stop.
type ending string

const (
	exited   ending = "exit"
	killed   ending = "kill"
	powerCut ending = "power cut"
)

// process is one run of a broker, assembled as package broker does it.
type process struct {
	*host
	node        *node
	settings    *config.Broker
	skew        time.Duration
	incarnation protocol.UUID
	image       *metadata.Image
	serving     bool

	store    *storage.Store
	replicas *replication.Manager
	cleaner  *cleaner.Cleaner
	groups   *group.Coordinator
	txns     *txn.Stepper
	// The producer IDs that it may give out.
	nextID, endID int64

	committer  *task
	committing bool
	doom       ending // how it ends when its disk stops
	// failAt counts down to the change that the disk refuses; diskFailed says that it has.
	failAt         int
	diskFailed     bool
	diskHangsUntil time.Duration
	imageLagsUntil time.Duration
}

func (s *simulation) newNode(id int32) *node {
	n := &node{simulation: s, id: id, disk: vfs.NewMem(s.random.Uint64())}
	n.start()
	return n
}

func (s *simulation) processOf(node int32) *process {
	if node < 1 {
		return nil
	}
	return s.nodes[node-1].process
}

func (n *node) start() {
	if n.process != nil {
		return
	}
	p := &process{host: n.newHost(n.id), node: n, settings: n.config(n.id), incarnation: n.newID(), image: metadata.Empty()}
	p.skew = pick(n.simulation, 1, time.Duration(-1)) * n.between(0, n.shape.skew)
	p.interrupted = func() bool {
		if n.disk.Stopped() {
			n.counts["stopped inside a disk operation"]++
			n.stop(p.doom, n.downtime())
		}
		return p.dead
	}
	n.process = p
	n.disk.SetFault(p.beforeDiskOperation)
	if n.faulty && n.chance(0.2) {
		p.stopWithin(40) // which is during recovery
	}
	p.spawn(p.boot)
}

func (n *node) downtime() time.Duration {
	return n.between(time.Millisecond, pick(n.simulation, 100*time.Millisecond, 4*time.Second))
}

// stop ends the process, if there is one, and starts the next after downtime.
func (n *node) stop(how ending, downtime time.Duration) {
	if p := n.process; p != nil {
		p.notef("%s", how)
		n.counts[string(how)]++
		p.dead, n.process = true, nil
		n.director.after(downtime, n.start)
	}
	if how == powerCut {
		n.disk = n.disk.PowerCut()
	} else {
		n.disk = n.disk.Kill()
	}
}

// stopWithin ends the process in the middle of one of its next changes to the disk.
func (p *process) stopWithin(changes int) {
	p.doom = pick(p.simulation, killed, p.shape.harshestStop(), p.shape.harshestStop())
	p.node.disk.StopAt(1 + p.random.IntN(changes))
}

func (p *process) clock() time.Time { return p.wallClock().Add(p.skew) }

func (p *process) boot(t *task) {
	log := p.logger()
	var err error
	p.store, err = storage.Open(storage.Options{Config: p.settings, FS: p.node.disk, Logger: log, Now: p.clock, Random: p.entropy, Limits: storage.SmallLimits()})
	if err == nil {
		err = p.store.Stamp(clusterID)
	}
	if !p.alive() {
		p.counts["stopped during recovery"]++
		return
	}
	if err != nil {
		p.fail(fmt.Errorf("node %d cannot start: %w", p.id, err))
		return
	}
	for _, l := range p.store.Logs() {
		p.notef("recovered %s %+v", l.Name(), l.Offsets())
		p.fail(l.Err())
	}
	p.replicas = replication.NewManager(replication.Options{
		Config: p.settings, Store: p.store, Logger: log, Now: p.clock, Random: p.random.Int32, StorageFailed: p.checkDirectories,
	})
	p.cleaner = cleaner.New(cleaner.Options{Store: p.store, Config: p.settings, Logger: log, Now: p.clock, CleanedElsewhere: p.cleanedElsewhere})
	p.groups = group.New(group.Options{Logger: log, Now: p.clock, Config: p.replicas.Config, NewID: p.newID})
	p.txns = txn.NewStepper(txn.Options{Logger: log, Now: p.clock, Config: p.replicas.Config, Partitions: func() int { return 1 }}, p.takeProducerID, p.deliverMarker)
	p.replicas.Observe(protocol.OffsetsTopic, p.groups.Runtime().Observer())
	p.replicas.Observe(protocol.TransactionsTopic, p.txns.Observer())

	p.committer = p.spawn(p.commit)
	p.every(300*time.Millisecond, func(*task) { p.store.Maintain() })
	p.join(t)
	p.serving = true
	p.spawn(p.startFetchers)
	p.every(30*time.Millisecond, p.proposeISRChanges)
	p.every(60*time.Millisecond, func(*task) {
		p.replicas.Tick(p.clock())
		p.groups.Runtime().Load()
		p.groups.Runtime().Tick()
		p.txns.Tick()
	})
	p.every(700*time.Millisecond, func(*task) {
		if p.cleaner.Clean(context.Background()) {
			p.counts["compaction"]++
		}
	})
}

// commit runs a group commit whenever anything else has run, since that may have appended.
func (p *process) commit(t *task) {
	for {
		t.sleep(p.between(0, time.Millisecond))
		changes := p.node.disk.Changes()
		p.committing = true
		p.store.Commit()
		p.committing = false
		if steps := p.steps; p.node.disk.Changes() == changes {
			t.await(func() bool { return p.steps != steps })
		}
	}
}

// beforeDiskOperation fails the chosen change. It also makes the journal's sync take time, in which
// the rest of the process runs. Other operations hold locks that the rest may need.
func (p *process) beforeDiskOperation(op vfs.Op, path string) error {
	if op == vfs.OpSync && p.committing && p.running == p.committer && filepath.Base(path) == "weir.journal" {
		if !p.committer.park(p.committer.alarm(max(p.between(0, p.shape.syncLatency), p.diskHangsUntil-p.now))) {
			return vfs.ErrStopped
		}
	}
	if op == vfs.OpRead || p.failAt == 0 {
		return nil
	}
	if p.failAt--; p.failAt > 0 {
		return nil
	}
	p.notef("the disk fails to %s %s", op, path)
	p.counts["disk error"]++
	p.diskFailed = true
	return syscall.EIO
}

func (p *process) checkDirectories() {
	if !p.alive() {
		return
	}
	if !p.diskFailed {
		p.fail(errors.Join(fmt.Errorf("storage failed on node %d, whose disk is sound", p.id), p.storageErrors()))
	}
	if !slices.ContainsFunc(p.store.Dirs(), func(dir storage.DirInfo) bool { return dir.Err == nil }) {
		p.node.stop(exited, p.node.downtime())
	}
}

func (p *process) storageErrors() (err error) {
	for _, l := range p.store.Logs() {
		err = errors.Join(err, l.Err())
	}
	return err
}

func (p *process) cleanedElsewhere(_ context.Context, id protocol.PartitionID, offset int64) bool {
	t, state := p.running, p.image.Partition(id)
	if state == nil {
		return false
	}
	all := true
	for _, replica := range state.Replicas {
		if replica != p.id {
			cleaned, err := call(t, replica, requestTimeout, func(_ *task, other *process) (int64, error) { return other.cleaner.Reach(id, offset), nil })
			all = all && err == nil && cleaned >= offset
		}
	}
	return all
}
