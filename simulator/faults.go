package simulator

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

const (
	faultyPeriod = 10 * time.Second
	longestFault = 4 * time.Second
)

// fault does something to a process that is serving, or to the cluster around it.
type fault func(t *task, p *process)

var (
	machineFaults = []fault{
		stopNow, stopInsideDiskOperation, stopInsideDiskOperation, stopAll, terminate, pause, failDisk, hangDisk, fillDisk,
		moveLog, moveLog, deleteRecords, checkpoint, loseMessages, delayMessages, timeOutMetadataWrites, freezeMetadataStore, lagImage,
	}
	clusterFaults = []fault{isolate, cutLinks, cutLinks, wipeDisk, reassign, reassign, preferLeaders, changeMinISR}
)

// makeFaults uses about half of the kinds of fault for a while, and then repairs what does not heal.
func makeFaults(t *task) {
	kinds := machineFaults
	if t.shape.nodes > 1 {
		kinds = slices.Concat(kinds, clusterFaults)
	}
	chosen := []fault{pick(t.simulation, stopNow, stopInsideDiskOperation)}
	for _, kind := range kinds {
		if t.chance(0.5) {
			chosen = append(chosen, kind)
		}
	}
	if t.shape.transientTopic {
		chosen = append(chosen, recreateTopic, recreateTopic)
	}
	if t.shape.rot {
		chosen = append(chosen, flipBit, flipBit, flipBit, flipBit)
	}
	if t.shape.shareGroup && t.shape.nodes > 1 {
		chosen = append(chosen, deposeUnawares, deposeUnawares)
	}
	t.faulty = true
	active := 0
	for end := t.now + faultyPeriod; t.now < end; t.sleep(t.between(0, t.shape.faultGap)) {
		if p := pick(t.simulation, t.nodes...).process; p != nil && p.serving {
			active++
			t.spawn(func(t *task) {
				pick(t.simulation, chosen...)(t, p)
				active--
			})
		}
	}
	t.await(func() bool { return active == 0 })
	t.faulty = false
	for _, n := range t.nodes {
		n.disk.StopAt(0)
		if p := n.process; p != nil {
			if p.failAt = 0; p.diskFailed {
				n.stop(killed, 0)
			}
		}
	}
}

// lasting notes a fault, and returns how long it is to last.
func (p *process) lasting(name string) time.Duration {
	duration := p.between(10*time.Millisecond, longestFault)
	p.notef("%s for %v", name, duration)
	p.counts[name]++
	return duration
}

func stopNow(t *task, p *process) {
	p.node.stop(pick(t.simulation, killed, t.shape.harshestStop()), p.node.downtime())
}

func stopInsideDiskOperation(t *task, p *process) { p.stopWithin(pick(t.simulation, 5, 60, 200)) }

func stopAll(t *task, _ *process) {
	for _, n := range t.nodes {
		n.stop(t.shape.harshestStop(), n.downtime())
	}
}

func terminate(_ *task, p *process) { p.spawn(p.shutDown) }

func pause(t *task, p *process) { p.pausedUntil = t.now + p.lasting("pause") }

func hangDisk(t *task, p *process) { p.diskHangsUntil = t.now + p.lasting("hung disk") }

func lagImage(t *task, p *process) { p.imageLagsUntil = t.now + p.lasting("stale metadata") }

func failDisk(t *task, p *process) {
	p.failAt = 1 + t.random.IntN(40)
	if t.sleep(t.between(time.Second, longestFault)); p.diskFailed && !p.dead {
		stopNow(t, p)
	}
}

func fillDisk(t *task, p *process) {
	disk := p.node.disk
	disk.SetCapacity(0)
	t.sleep(p.lasting("full disk"))
	disk.SetCapacity(1 << 40)
}

// wipeDisk strikes only where another replica is known to hold every committed record.
func wipeDisk(t *task, p *process) {
	for _, partition := range t.partitions {
		if t.latest().Partition(partition.id).MinISR < 2 || !t.shape.sync || t.shape.rot || !t.survivesLosing(partition, p.id) {
			return
		}
	}
	p.notef("disk wiped")
	t.counts["disk wiped"]++
	p.node.stop(killed, p.node.downtime())
	p.node.wiped = true
	if t.chance(0.5) {
		p.node.disk = vfs.NewMem(t.random.Uint64())
		return
	}
	dir := pick(t.simulation, p.settings.LogDirs...)
	t.fail(cmp.Or(vfs.IgnoreMissing(p.node.disk.Rename(dir, "/lost-"+t.newID().String())), p.node.disk.SyncDir("/")))
}

// survivesLosing reports whether an eligible replica is left without the node's disk, and those already wiped. An operator
// who drops that replica before the controller has heard of the wipes leaves none, so each move on its way must keep one.
func (s *simulation) survivesLosing(p *partition, lost int32) bool {
	state := s.latest().Partition(p.id)
	survivors := slices.DeleteFunc(slices.Concat(state.ISR, state.ELR), func(node int32) bool {
		return node == lost || s.nodes[node-1].wiped || slices.Contains(state.Offline, node)
	})
	return len(survivors) > 0 && !slices.ContainsFunc(p.movesSent, func(move *controller.Reassignment) bool { return s.allGone(move.Replicas, lost) })
}

func (s *simulation) allGone(nodes []int32, lost int32) bool {
	return !slices.ContainsFunc(nodes, func(node int32) bool { return node != lost && !s.nodes[node-1].wiped })
}

func checkpoint(t *task, p *process) {
	p.perhapsStopWithin(0.7, 30)
	p.spawn(p.checkpoint)
}

func moveLog(t *task, p *process) {
	if log := t.logOn(p.id, pick(t.simulation, t.partitions...)); log != nil && len(p.settings.LogDirs) > 1 {
		p.perhapsStopWithin(0.5, 60)
		other := p.settings.LogDirs[1-slices.Index(p.settings.LogDirs, log.Dir())]
		p.spawn(func(t *task) { p.move(t, log, other) })
	}
}

func deleteRecords(t *task, _ *process) {
	partition := t.partitionNamed(expiringTopic, 0)
	offset := t.random.Int64N(partition.committed + 1)
	err := request(t, t.route(partition), requestTimeout, func(t *task, p *process) error {
		replica, err := p.replica(partition)
		if err != nil {
			return err
		}
		return outcome(t, func(done func(error)) {
			if _, err := replica.DeleteRecords(offset, waiter(done), p.clock().Add(requestTimeout)); err != nil {
				done(err)
			}
		})
	})
	t.notef("delete records below %d: %v", offset, err)
}

// raise sets a chance for the length of a fault.
func raise(t *task, chance *float64, to float64, duration time.Duration) {
	*chance = to
	t.sleep(duration)
	*chance = 0
}

func loseMessages(t *task, p *process) {
	raise(t, &t.dropChance, pick(t.simulation, 0.02, 0.2), p.lasting("lost messages"))
}

func delayMessages(t *task, p *process) {
	raise(t, &t.strayChance, pick(t.simulation, 0.02, 0.2), p.lasting("stray messages"))
}

func timeOutMetadataWrites(t *task, p *process) {
	raise(t, &t.etcd.timeoutChance, 0.6, p.lasting("metadata timeouts"))
}

func freezeMetadataStore(t *task, p *process) {
	t.etcd.pausedUntil = t.now + p.lasting("frozen metadata store")
}

func isolate(t *task, p *process) { cutWhere(t, p, 1) }

func cutLinks(t *task, p *process) { cutWhere(t, p, 0.4) }

// cutWhere cuts, with some chance, each direction between a broker and the rest of the cluster.
// Clients still reach it.
func cutWhere(t *task, p *process, chance float64) {
	var links [][2]int32
	for other := range int32(t.shape.nodes + 1) {
		for _, link := range [][2]int32{{p.id, other}, {other, p.id}} {
			if other != p.id && t.chance(chance) {
				links = append(links, link)
				t.cut[link]++
			}
		}
	}
	p.notef("cut %v", links)
	t.sleep(p.lasting("network partition"))
	for _, link := range links {
		if t.cut[link]--; t.cut[link] == 0 {
			delete(t.cut, link)
		}
	}
}

func reassign(t *task, _ *process) {
	p := pick(t.simulation, t.partitions...)
	move := controller.Reassignment{Partition: p.name}
	for _, i := range t.random.Perm(t.shape.nodes)[:t.shape.replicas-t.random.IntN(2)] {
		move.Replicas = append(move.Replicas, t.nodes[i].id)
	}
	if t.allGone(move.Replicas, metadata.None) {
		return
	}
	t.counts["reassignment"]++
	p.movesSent = append(p.movesSent, &move)
	sendReassignment(t, move)
	p.movesSent = slices.DeleteFunc(p.movesSent, func(sent *controller.Reassignment) bool { return sent == &move })
	if t.chance(0.3) {
		t.backOff()
		sendReassignment(t, controller.Reassignment{Partition: move.Partition})
	}
}

func sendReassignment(t *task, move controller.Reassignment) {
	t.notef("reassign %+v: %v", move, administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
		return c.Reassign(ctx, []controller.Reassignment{move})
	}))
}

func preferLeaders(t *task, _ *process) {
	var names []protocol.TopicPartition
	for _, p := range t.partitions {
		names = append(names, p.name)
	}
	t.notef("prefer leaders: %v", administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
		return c.ElectLeaders(ctx, names, false)
	}))
}

func changeMinISR(t *task, _ *process) {
	name, size := pick(t.simulation, t.partitions...).name.Topic, strconv.Itoa(t.shape.minISR+t.random.IntN(2))
	change := controller.ConfigChange{Scope: config.ScopeTopic, Name: name, Changes: []config.Change{{Name: "min.insync.replicas", Op: config.OpSet, Value: &size}}}
	t.notef("set the minimum ISR of %s to %s: %v", name, size, administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
		return c.AlterConfigs(ctx, []controller.ConfigChange{change}, false)
	}))
}
