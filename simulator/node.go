package simulator

import (
	"fmt"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/coordinator/share"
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
	// wiped is set from the loss of the disk until the controller has heard of all its directories.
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
	node     *node
	settings *config.Broker
	skew     time.Duration
	image    *metadata.Image
	serving  bool

	seat     *seat
	control  *controller.Node
	store    *storage.Store
	replicas *replication.Manager
	cleaner  *cleaner.Cleaner
	groups   *group.Coordinator
	shares   *share.Manager
	txns     *txn.Stepper
	// The producer IDs that it may give out.
	nextID, endID int64

	diskState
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
	p := &process{host: n.newHost(n.id), node: n, settings: n.config(n.id), image: metadata.Empty()}
	ahead, behind := n.between(0, n.shape.skew), n.between(0, n.shape.skew)
	p.skew = ahead - behind
	p.interrupted = func() bool {
		if n.disk.Stopped() {
			n.counts["stopped inside "+p.lastActivity]++
			n.stop(p.doom, n.downtime())
		}
		return p.dead
	}
	n.process = p
	n.disk.SetFault(p.beforeDiskOperation)
	p.perhapsStopWithin(0.2, 40)
	if dirs := p.settings.LogDirs; n.faulty && len(dirs) > 1 && n.chance(0.2) {
		p.loseDirectory(pick(n.simulation, dirs...))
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
		if how != powerCut {
			p.hangUp()
		}
	}
	if how == powerCut {
		n.disk = n.disk.PowerCut()
	} else {
		n.disk = n.disk.Kill()
	}
}

func (p *process) clock() time.Time { return p.wallClock().Add(p.skew) }

func (p *process) boot(t *task) {
	t.activity = "recovery"
	log := p.logger()
	var err error
	p.store, err = storage.Open(storage.Options{Config: p.settings, FS: p.node.disk, Logger: log, Now: p.clock, Random: p.entropy, Limits: p.shape.limits()})
	if err == nil {
		err = p.store.Stamp(clusterID)
	}
	if !p.alive() {
		return
	}
	if err != nil {
		p.fail(fmt.Errorf("node %d cannot start: %w", p.id, err))
		return
	}
	for _, l := range p.store.Logs() {
		p.notef("recovered %s %+v", l.Name(), l.Offsets())
		p.expectOfLog(l)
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
	p.every(300*time.Millisecond, p.maintain)
	p.join(t)
	if p.shape.shareGroup {
		p.startShares()
	}
	p.serving = true
	p.spawn(p.startFetchers)
	p.every(30*time.Millisecond, p.proposeISRChanges)
	p.every(60*time.Millisecond, func(*task) {
		p.replicas.Tick(p.clock())
		p.groups.Runtime().Load()
		p.groups.Runtime().Tick()
		p.txns.Tick()
	})
	p.cleaning = p.spawn(p.clean)
	if p.rots() {
		p.startRepairs()
	}
}
