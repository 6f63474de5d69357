// Package simulator runs weir's storage, replication, controller and coordinators for a whole
// cluster on a simulated clock, network, disk and metadata store, under faults that a seed chooses.
// The same seed gives the same run, byte for byte. See docs/guarantees.md.
package simulator

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

// Options choose a run.
type Options struct {
	Seed  uint64
	Nodes int
	// Story, if set, is told each fault, decision and request.
	Story io.Writer
	// Digest asks for Result.Digest.
	Digest bool
}

// Result describes a run, whether or not it passed.
type Result struct {
	// Digest covers every event and request, and the final contents of every disk.
	Digest []byte
	// Counts says how often each fault and each kind of success happened.
	Counts map[string]int
}

// Simulator runs one seed after another. Nothing that it keeps between them affects a run.
// Its zero value is ready for use.
type Simulator struct {
	workers, idle         []*worker
	buffers, spareBuffers []*buffer
	configs               map[configChoice]*config.Broker
	value                 []byte
	builder               protocol.BatchBuilder
	reading               reading
}

// Close ends the simulator's goroutines.
func (sim *Simulator) Close() {
	for _, w := range sim.workers {
		w.stop()
	}
	*sim = Simulator{}
}

type simulation struct {
	*Simulator
	scheduler
	network
	catalog
	entropy *rand.ChaCha8
	random  *rand.Rand
	trace   trace
	counts  map[string]int
	shape   shape
	history *history.History

	director *host
	etcd     *metadataStore
	nodes    []*node

	faulty  bool // faults are still being made
	clients clients
	queue   *queueLoad // nil unless the shape has a share group
}

// Run simulates one seed, and returns the first broken promise as an error.
func (sim *Simulator) Run(options Options) (Result, error) {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], options.Seed)
	s := &simulation{Simulator: sim, entropy: rand.NewChaCha8(seed), trace: newTrace(options), counts: map[string]int{}, history: history.New(nil)}
	s.random, s.cut = rand.New(s.entropy), map[[2]int32]int{}
	s.shape = s.chooseShape(options.Nodes)
	s.director = s.newHost(clientAddress)
	s.director.spawn(direct)
	for !s.over && s.failure == nil {
		s.step()
	}
	s.counts["steps"] = s.steps
	digest := s.finishTrace()
	result, failure := Result{digest, s.counts}, cmp.Or(s.history.Err(), s.failure)
	s.endTasks()
	sim.spareBuffers = append(sim.spareBuffers[:0], sim.buffers...)
	for _, n := range s.nodes {
		n.disk.Discard()
	}
	if failure != nil {
		return result, fmt.Errorf("seed %d on %d nodes: %w", options.Seed, options.Nodes, failure)
	}
	return result, nil
}

// direct is the plot of every run.
func direct(t *task) {
	s := t.simulation
	t.notef("%+v", s.shape)
	s.etcd = s.newMetadataStore()
	for id := range int32(s.shape.nodes) {
		s.nodes = append(s.nodes, s.newNode(id+1))
	}
	expect(t, "the brokers to register", s.allServing)
	createTopics(t)
	s.startClients()
	if s.shape.shareGroup {
		s.startQueue(t)
	}
	t.every(50*time.Millisecond, func(*task) { s.fail(cmp.Or(s.history.Err(), s.checkEligibleReplicas())) })

	if t.chance(0.5) { // New writes would hide a replica that recovers only when there are some.
		t.after(faultyPeriod-t.between(0, faultyPeriod/2), func() { s.clients.idle = true })
	}
	makeFaults(t)
	t.notef("faults stop")
	t.every(time.Second, electWhereLost)
	if s.clients.idle {
		expect(t, "the idle cluster to settle", s.settled)
	}
	s.clients.idle, s.clients.finishing = false, true
	expect(t, "the writers to finish", s.writersFinished)
	expect(t, "the cluster to settle", s.settled)
	s.auditQueue(t)
	expect(t, "the consumers to catch up", s.consumersCaughtUp)
	s.auditReplicas()

	t.notef("the last power cut")
	for _, n := range s.nodes {
		n.stop(s.shape.harshestStop(), 0)
	}
	expect(t, "the cluster to settle again", s.mended)
	s.auditReplicas()
	s.auditOffsets()
	s.auditQueue(t)
	expect(t, "the offsets to be read", s.writersFinished)
	s.fail(s.history.Check())
	s.over = true
}

// patience is how long a healthy cluster may take over anything.
const patience = 30 * time.Second

// expect waits until obstacle returns nil, and fails the run if that takes too long.
func expect(t *task, what string, obstacle func() error) {
	for deadline := t.now + patience; obstacle() != nil; t.sleep(50 * time.Millisecond) {
		if t.now > deadline {
			t.fail(fmt.Errorf("no progress: waited %v for %s: %w", patience, what, obstacle()))
		}
	}
}

func (s *simulation) chance(p float64) bool { return p > 0 && s.random.Float64() < p }

// between favours the low end, so that short and long times are both common.
func (s *simulation) between(low, high time.Duration) time.Duration {
	return low + time.Duration(float64(high-low)*s.random.Float64()*s.random.Float64())
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *simulation) newID() (id protocol.UUID) {
	binary.LittleEndian.PutUint64(id[:], cmp.Or(s.random.Uint64(), 1))
	return id
}

// wallClock is the true time, from which each process's differs.
func (s *simulation) wallClock() time.Time { return time.Unix(1_800_000_000, 0).Add(s.now) }
