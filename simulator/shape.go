package simulator

import (
	"maps"
	"strconv"
	"time"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/storage"
)

// shape is what a seed fixes for its whole run. Runs that differ widely find more than runs that
// each mix everything.
type shape struct {
	nodes, replicas, minISR         int
	dirs                            string
	sync, followerReads             bool
	slowCheckpoints                 bool
	segmentBytes                    int
	largestValue                    int
	latency, syncLatency            time.Duration
	skew                            time.Duration
	thinkTime, faultGap             time.Duration
	transientTopic, rebalances, rot bool
	balances                        bool
	group                           groupProtocol
	shareGroup                      bool
	olderTransactions               float64 // the share of transactional clients that speak the older protocol
}

var largestValues = []int{20, 300, 6000}

func (s *simulation) chooseShape(nodes int) shape {
	const ms = time.Millisecond
	h := shape{
		nodes: nodes, replicas: min(nodes, 3), minISR: min(nodes, pick(s, 1, 2, 2, 2)),
		dirs: pick(s, "/a", "/a,/b"), sync: !s.chance(0.15), followerReads: s.chance(0.25),
		segmentBytes: pick(s, 1<<10, 4<<10, 32<<10), largestValue: pick(s, largestValues...),
		latency: pick(s, ms, 5*ms, 20*ms), syncLatency: pick(s, ms, 10*ms, 60*ms), skew: pick(s, 0, time.Second, 10*time.Minute),
		thinkTime: pick(s, 60*ms, 200*ms, 800*ms), faultGap: pick(s, 400*ms, 1500*ms, 3000*ms),
		transientTopic: s.chance(0.3), rebalances: s.chance(0.2),
		group: pick(s, noGroup, noGroup, classicGroup, consumerGroup), olderTransactions: pick(s, 0, 0, 0.5, 1),
	}
	h.slowCheckpoints = h.largestValue < 1000 && s.chance(0.4)
	h.rot = h.minISR > 1 && h.sync && s.chance(0.25)
	h.shareGroup = s.chance(0.2)
	h.balances = nodes > 3 && s.chance(0.3)
	return h
}

func (h shape) limits() storage.Limits {
	limits := storage.SmallLimits()
	if h.slowCheckpoints {
		limits.JournalBytes = slowJournalBytes
	}
	return limits
}

// moveRate is the balancer's throttle, or 0 if there is no balancer. It is no less than about what the
// clients write, so that it allows a move of everything well within patience.
func (h shape) moveRate() int {
	if !h.balances {
		return 0
	}
	return max(200_000, int(float64(15*h.largestValue)/h.thinkTime.Seconds()))
}

// harshestStop is the worst end of a process after which nothing may be missing.
func (h shape) harshestStop() ending {
	if h.sync {
		return powerCut
	}
	return killed
}

// configChoice is all that varies between the settings of processes.
type configChoice struct {
	node                            int32
	dirs, fetchBytes                string
	sync, followerReads, rebalances bool
	moveRate                        int
}

func (s *simulation) config(node int32) *config.Broker {
	choice := configChoice{node, s.shape.dirs, pick(s, "200", "4000", "1000000"), s.shape.sync, s.shape.followerReads, s.shape.rebalances, s.shape.moveRate()}
	if s.configs == nil {
		s.configs = map[configChoice]*config.Broker{}
	}
	if s.configs[choice] == nil {
		s.configs[choice] = choice.config()
	}
	return s.configs[choice]
}

// config shortens every period, so that seconds see what takes a real cluster days.
func (c configChoice) config() *config.Broker {
	settings := map[string]string{
		"node.id": strconv.Itoa(int(c.node)), "log.dirs": c.dirs, "log.sync": strconv.FormatBool(c.sync),
		"auto.leader.rebalance.enable": strconv.FormatBool(c.rebalances), "leader.imbalance.check.interval.seconds": "2",
		"broker.session.timeout.ms": "800", "log.dir.failure.timeout.ms": "700",
		"replica.lag.time.max.ms": "600", "replica.fetch.wait.max.ms": "200", "replica.fetch.backoff.ms": "200",
		"replica.socket.timeout.ms": "1000", "replica.fetch.max.bytes": c.fetchBytes,
		"log.retention.check.interval.ms": "500", "log.cleaner.delete.retention.ms": "500", "log.cleaner.min.cleanable.ratio": "0.2",
		"offsets.commit.timeout.ms": "1000", "group.initial.rebalance.delay.ms": "100", "group.min.session.timeout.ms": "1",
		"group.consumer.min.session.timeout.ms": "1", "group.consumer.session.timeout.ms": strconv.Itoa(memberSessionMs),
		"group.consumer.min.heartbeat.interval.ms": "1", "group.consumer.heartbeat.interval.ms": "300",
		"group.share.min.record.lock.duration.ms": "1000", "group.share.record.lock.duration.ms": strconv.Itoa(int(lockDuration.Milliseconds())),
		"group.share.max.delivery.count.limit": strconv.Itoa(deliveryLimit),
	}
	if c.moveRate > 0 {
		maps.Copy(settings, map[string]string{
			"balancer.interval.ms": "300", "balancer.dead.broker.timeout.ms": "700", "balancer.partitions": "all", "balancer.bytes.per.second": strconv.Itoa(c.moveRate),
		})
	}
	if c.followerReads {
		settings["replica.selector.class"] = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
	}
	cfg, err := config.FromMap(settings)
	if err != nil {
		panic(err)
	}
	return cfg
}
