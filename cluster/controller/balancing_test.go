package controller

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// balanced simulates a cluster under the production balancer and controller. Brokers are modelled:
// they report noisy loads, and a new replica takes one round to catch up.
type balanced struct {
	*scenario
	balancer   *balancer.Balancer
	random     *rand.Rand
	loads      map[protocol.PartitionID]*modelLoad
	moves      int // of replicas
	started    []balancer.Move
	reportedAt time.Time
}

type modelLoad struct{ bytes, rate, written int64 }

const round = 30 * time.Second

func newBalanced(t testing.TB, seed uint64, racks ...string) *balanced {
	return &balanced{scenario: newScenario(t, racks...), balancer: balancer.New(), random: rand.New(rand.NewPCG(seed, 0)), loads: map[protocol.PartitionID]*modelLoad{}}
}

// decide is step without the store.
func (b *balanced) decide(change func(*machine)) {
	b.machine.begin(b.image, b.now)
	change(b.machine)
	b.image, _ = b.machine.finish()
	b.image.Revision++
}

func (b *balanced) join(id int32, rack string) {
	req := b.registration(id, func(r *registration) { r.Broker.Rack = rack })
	b.decide(func(m *machine) { m.handle(&req) })
}

func (b *balanced) each(visit func(protocol.PartitionID, *metadata.Partition)) {
	for topic := range b.image.Topics() {
		for i, p := range topic.Partitions {
			visit(protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, p)
		}
	}
}

// weigh gives each topic's partitions a size and a rate, which differ widely between topics.
func (b *balanced) weigh() {
	for topic := range b.image.Topics() {
		size, rate := math.Exp(b.random.NormFloat64())*64e6, math.Exp(b.random.NormFloat64())*1e5
		for i := range topic.Partitions {
			skew := math.Exp(b.random.NormFloat64() / 2)
			b.loads[protocol.PartitionID{Topic: topic.ID, Index: int32(i)}] = &modelLoad{bytes: int64(size * skew), rate: int64(rate * skew)}
		}
	}
}

func (b *balanced) report() {
	b.reportedAt = cmp.Or(b.reportedAt, b.now)
	reports := map[int32]*balancer.Report{}
	for id, broker := range b.image.Brokers {
		if broker.Active() {
			reports[id] = &balancer.Report{Broker: id, TotalBytes: 1 << 50, FreeBytes: 1 << 49}
		}
	}
	b.each(func(id protocol.PartitionID, p *metadata.Partition) {
		if load, report := b.loads[id], reports[p.Leader]; load != nil && report != nil {
			load.written += int64(float64(load.rate) * b.now.Sub(b.reportedAt).Seconds() * (0.5 + b.random.Float64()))
			report.Led = append(report.Led, balancer.PartitionLoad{Partition: id, LeaderEpoch: p.LeaderEpoch, Bytes: load.bytes, Written: load.written, Served: load.written})
		}
	})
	for _, report := range reports {
		b.balancer.Observe(report, b.image, b.now)
	}
	b.reportedAt = b.now
}

// plan lets a round pass, and returns how many moves it started or cancelled.
func (b *balanced) plan() int {
	b.now = b.now.Add(round)
	b.started = b.balancer.Plan(b.image, b.cfg.WithDynamic(b.image.BrokerConfigs(none), nil), b.now)
	b.decide(func(m *machine) { m.balance(b.started) })
	return len(b.started)
}

func (b *balanced) catchUp() {
	b.decide(func(m *machine) {
		for _, move := range b.started {
			id, p := move.Partition, m.draft.Partition(move.Partition)
			if joining := m.available(p, p.Adding); p.Balancing && len(joining) > 0 {
				b.moves++
				if after := m.update(id, func(p *metadata.Partition) { setISR(p, with(p.ISR, joining...)) }); len(after.ISR) < len(p.ISR) || after.Reassigning() {
					b.t.Fatalf("a move took %+v to %+v", p, after)
				}
			}
		}
	})
}

// converge runs until several rounds in a row are quiet, and returns the rounds that were not.
func (b *balanced) converge(reportEvery int) (rounds int) {
	for quiet := 0; quiet < 5; b.catchUp() {
		if quiet > 0 || rounds%reportEvery == 0 {
			b.report()
		}
		if quiet++; b.plan() > 0 {
			quiet = 0
			if rounds++; rounds > 300 {
				b.t.Fatal("the moves do not end")
			}
		}
	}
	b.decide((*machine).returnToPreferredLeaders)
	return rounds
}

// expectEven checks replicas, leaders, bytes and traffic on the brokers, and that others hold nothing.
func (b *balanced) expectEven(brokers ...int32) {
	b.t.Helper()
	var total [4]float64
	on := map[int32]*[4]float64{}
	for _, id := range brokers {
		on[id] = new([4]float64)
	}
	b.each(func(id protocol.PartitionID, p *metadata.Partition) {
		for _, replica := range p.Replicas {
			if on[replica] == nil {
				b.t.Fatalf("broker %d still holds %v", replica, id)
			}
			amounts := [4]float64{1}
			if replica == p.Leader {
				amounts[1] = 1
			}
			if load := b.loads[id]; load != nil {
				amounts[2], amounts[3] = float64(load.bytes), float64(load.rate)
			}
			for d, amount := range amounts {
				on[replica][d], total[d] = on[replica][d]+amount, total[d]+amount
			}
		}
	})
	for _, id := range brokers {
		for d, name := range []string{"replicas", "leaders", "bytes", "traffic"} {
			if mean := total[d] / float64(len(brokers)); math.Abs(on[id][d]-mean) > 0.1*mean {
				b.t.Fatalf("broker %d has %.0f %s, and the mean is %.0f", id, on[id][d], name, mean)
			}
		}
	}
}

func (b *balanced) expectRest(rounds int) {
	b.t.Helper()
	for range rounds {
		if b.report(); b.plan() > 0 {
			b.t.Fatal("noise moved something")
		}
	}
}

func (b *balanced) configure(name, value string) {
	req := setConfig(config.ScopeBroker, "", name, value)
	b.decide(func(m *machine) {
		if err := m.handle(&req).Errs[0]; err != nil {
			b.t.Fatal(err)
		}
	})
}

func (b *balanced) createTopics(topics int, partitions int32) {
	b.decide(func(m *machine) {
		for i := range topics {
			m.handle(new(create(b.spec(fmt.Sprint("topic", i), partitions, 3))))
		}
	})
}

func TestGrowingAndDrainingEndEvenAndStayStill(t *testing.T) {
	for seed := range uint64(20) {
		b := newBalanced(t, seed, "", "", "")
		b.createTopics(10, 12)
		b.weigh()
		b.converge(1)
		b.join(4, "")
		b.moves = 0
		b.converge(1)
		b.expectEven(1, 2, 3, 4)
		if b.expectRest(50); b.moves > 110 {
			t.Fatalf("seed %d: %d replicas were copied, and 90 would do", seed, b.moves)
		}
		b.configure("balancer.drained.brokers", "2")
		b.converge(1)
		b.expectEven(1, 3, 4)
		b.expectRest(50)
		b.decide(func(m *machine) { m.handle(new(create(b.spec("later", 12, 3)))) })
		b.expectEven(1, 3, 4)
	}
}

func TestBalancerConvergesForAHundredBrokers(t *testing.T) {
	racks, brokers := make([]string, 95), make([]int32, 100)
	for i := range racks {
		racks[i] = fmt.Sprint("rack", i%5)
	}
	b := newBalanced(t, 1, racks...)
	b.createTopics(2000, 100)
	b.weigh()
	for i := range brokers {
		if brokers[i] = int32(i + 1); i >= len(racks) {
			b.join(brokers[i], fmt.Sprint("rack", i%5))
		}
	}
	rounds := b.converge(50)
	b.expectEven(brokers...)
	b.expectRest(2)
	b.expectRacks(3)
	t.Logf("%d rounds copied %d of 600,000 replicas", rounds, b.moves)
	if b.moves > 33_000 {
		t.Fatalf("%d replicas were copied, and 30,000 would do", b.moves)
	}
}

func (b *balanced) expectRacks(want int) {
	b.t.Helper()
	b.each(func(id protocol.PartitionID, p *metadata.Partition) {
		racks := map[string]bool{}
		for _, replica := range p.Replicas {
			racks[b.image.Brokers[replica].Rack] = true
		}
		if len(racks) != want {
			b.t.Fatalf("%v is on %v, in %d racks", id, p.Replicas, len(racks))
		}
	})
}

func TestRacksComeBeforeEvenness(t *testing.T) {
	b := newBalanced(t, 1, "a", "a", "b")
	b.createTopics(2, 30)
	b.join(4, "c")
	b.converge(1)
	b.expectRacks(3)
	held := map[int32]int{}
	b.each(func(_ protocol.PartitionID, p *metadata.Partition) {
		for _, id := range p.Replicas {
			held[id]++
		}
	})
	if b.expectRest(5); held[1] < 27 || held[2] < 27 {
		t.Fatalf("the brokers hold %v", held)
	}
}

func TestHeavyPartitionsAreSpreadWhenCountsAreEven(t *testing.T) {
	b := newBalanced(t, 1, "", "", "", "")
	b.createTopics(1, 80)
	b.each(func(id protocol.PartitionID, p *metadata.Partition) {
		if b.loads[id] = (&modelLoad{bytes: 1e6, rate: 1e3}); !slices.Contains(p.Replicas, 4) {
			b.loads[id].bytes, b.loads[id].rate = 1e9, 1e6
		}
	})
	b.converge(1)
	b.expectEven(1, 2, 3, 4)
	b.expectRest(50)
}

func TestDeadBrokerIsReplacedOnlyAfterTheTimeout(t *testing.T) {
	b := newBalanced(t, 1, "", "", "", "")
	b.createTopics(1, 60)
	b.converge(1)
	b.decide(func(m *machine) { m.setFenced(ids(4), true) })
	b.expectRest(int(15 * time.Minute / round))
	b.converge(1)
	b.expectEven(1, 2, 3)
}

func TestAUsersPlacementStaysUntilItIsReleased(t *testing.T) {
	b := newBalanced(t, 1, "", "", "", "")
	b.place(ids(1, 2, 3))
	b.createTopics(1, 1)
	reassign := request{Reassign: []Reassignment{{Partition: protocol.TopicPartition{Topic: "topic0"}, Replicas: b.image.Topic("topic0").Partitions[0].Replicas}}}
	b.decide(func(m *machine) { m.handle(&reassign) })
	b.configure("balancer.drained.brokers", "2")
	b.expectRest(5)
	stuck := b.stuckOn(2)
	if !slices.Contains(stuck, balancer.Stuck{Topic: "t", Replicas: 1, Obstacle: balancer.Pinned}) {
		t.Fatalf("the drain is said to be held by %v", stuck)
	}
	b.configure("balancer.partitions", "all")
	b.converge(1)
	b.expect("isr=1,3,4")
}

func TestMovesAreCancelledByAPauseAndByTheLossOfTheirTarget(t *testing.T) {
	for name, interrupt := range map[string]func(*balanced){
		"pause": func(b *balanced) { b.configure("balancer.enable", "false") },
		"loss":  func(b *balanced) { b.decide(func(m *machine) { m.setFenced(ids(4), true) }) },
	} {
		b := newBalanced(t, 1, "", "", "")
		b.createTopics(1, 30)
		b.join(4, "")
		for b.report(); b.plan() == 0; {
			b.report()
		}
		interrupt(b)
		b.plan()
		b.plan()
		b.each(func(id protocol.PartitionID, p *metadata.Partition) {
			if p.Reassigning() || p.Balancing || len(p.ISR) != 3 || slices.Contains(p.Replicas, 4) {
				t.Fatalf("after a %s, %v is %+v", name, id, p)
			}
		})
		b.expectRest(5)
	}
}

func TestAMoveLeavesRoomForTheBrokersOwnReplicasToGrow(t *testing.T) {
	for name, c := range map[string]struct {
		replicaBytes, free int64
		arrivals           int
	}{
		"a full disk":                        {0, 0, 0},
		"a disk that other files have taken": {1 << 20, 10 << 30, 30},
		"room for ten":                       {1 << 30, 10 << 30, 8},
	} {
		b := newBalanced(t, 1, "", "", "")
		b.createTopics(1, 30)
		b.each(func(id protocol.PartitionID, _ *metadata.Partition) { b.loads[id] = &modelLoad{bytes: c.replicaBytes} })
		b.join(4, "")
		b.configure("balancer.drained.brokers", "1")
		arrivals := 0
		for range 10 {
			b.report()
			b.balancer.Observe(&balancer.Report{Broker: 4, TotalBytes: 1 << 40, FreeBytes: c.free - int64(arrivals)*c.replicaBytes}, b.image, b.now)
			b.plan()
			b.catchUp()
			arrivals = 0
			b.each(func(_ protocol.PartitionID, p *metadata.Partition) {
				if slices.Contains(p.Replicas, 4) {
					arrivals++
				}
			})
		}
		if arrivals != c.arrivals {
			t.Errorf("%s is given %d replicas, want %d", name, arrivals, c.arrivals)
		}
	}
}

func (b *balanced) stuckOn(broker int) []balancer.Stuck {
	return b.balancer.Describe(b.image, b.cfg.WithDynamic(b.image.BrokerConfigs(none), nil)).Brokers[broker-1].Stuck
}

func TestADrainStopsAtTheOthersRoomAndMemoryAndSaysSo(t *testing.T) {
	b := newBalanced(t, 1, "", "", "")
	b.createTopics(1, 30)
	req := b.registration(4, func(r *registration) { r.Broker.MaxReplicas = 12 })
	b.decide(func(m *machine) { m.handle(&req) })
	b.configure("balancer.drained.brokers", "1")
	b.report()
	b.balancer.Observe(&balancer.Report{Broker: 4, TotalBytes: 100 << 30}, b.image, b.now)
	if stuck := b.stuckOn(1); !slices.Equal(stuck, []balancer.Stuck{{Topic: "topic0", Replicas: 30, Obstacle: balancer.NoRoom}}) {
		t.Fatalf("with a full disk, the drain is said to be held by %v", stuck)
	}
	b.converge(1)
	if stuck := b.stuckOn(1); !slices.Equal(stuck, []balancer.Stuck{{Topic: "topic0", Replicas: 18, Obstacle: balancer.NoMemory}}) {
		t.Fatalf("with memory for 12 replicas, the drain is said to be held by %v", stuck)
	}
}

func TestANewControllerHearsOfTheDisksBeforeItDrains(t *testing.T) {
	b := newBalanced(t, 1, "", "", "")
	b.createTopics(1, 30)
	b.join(4, "")
	b.configure("balancer.drained.brokers", "2")
	if b.plan() > 0 {
		t.Fatal("replicas move to a broker whose disk may be full")
	}
	if b.plan() == 0 {
		t.Fatal("brokers that send no reports hold up the drain")
	}
}
