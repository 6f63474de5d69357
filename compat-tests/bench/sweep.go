package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	// usualBatchBytes is the Java producer's batch.size.
	usualBatchBytes = 16 << 10
	// recordOverhead is about what a batch adds to each small value.
	recordOverhead = 8
	drawnShapes    = 3
	// sweepShortening divides the length of a run, since a sweep has many.
	sweepShortening = 3
)

// usual is the shape of which the sweep changes one thing at a time.
var usual = shape{partitions: 12, connections: 8, batches: 1, cpuTarget: usualTarget, rateTarget: usualTarget, syncTarget: usualTarget}

// ofSize fills a usual batch with values of one size, or has one value that overfills it.
func ofSize(name string, valueSize int) shape {
	s := usual
	s.name, s.valueSize, s.records = name, valueSize, max(usualBatchBytes/(valueSize+recordOverhead), 1)
	if valueSize > 100_000 {
		s.connections, s.topicSettings = 2, harness.Props{"max.message.bytes": fmt.Sprint(valueSize + usualBatchBytes)}
	}
	return s
}

// ofProducers has small batches, as when a fleet shares out the same traffic.
func ofProducers(name string, connections int) shape {
	s := usual
	s.name, s.connections, s.records, s.valueSize = name, connections, 10, 100
	return s
}

// The shapes whose costs are compared with each other.
var (
	tenBytes, hundredBytes   = ofSize("10 B", 10), ofSize("100 B", 100)
	largeRecord, hugeRecord  = ofSize("800 kB", 800_000), ofSize("8 MB", 8_000_000)
	manyProducers, fullFleet = ofProducers("200 producers", 200), ofProducers("2000 producers", 2000)
)

func sweptShapes() []shape {
	shapes := []shape{tenBytes, hundredBytes, ofSize("10 kB", 10_000), largeRecord, hugeRecord}
	for codec := 1; codec < len(harness.Codecs); codec++ {
		s := usual
		// Once compressed, these are about a usual batch.
		s.name, s.codec, s.records, s.valueSize = harness.Codecs[codec], codec, 200, 300
		shapes = append(shapes, s)
	}
	for _, a := range []acks{leaderAck, noAck} {
		s := hundredBytes
		s.name, s.acks = a.String(), a
		shapes = append(shapes, s)
	}
	return append(shapes, ofProducers("1 producer", 1), manyProducers, fullFleet)
}

// drawShapes picks each size evenly on a logarithmic scale.
func drawShapes(seed uint64) (shapes []shape) {
	// These keep a batch within the default limit, and what is in flight to a fraction of a run.
	const maxBatchBytes, maxBytesInRequests, maxBatchesInRequests = 256 << 10, 4 << 20, 500
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(limit int) int { return int(math.Round(math.Pow(float64(max(limit, 1)), random.Float64()))) }
	for range drawnShapes {
		s := usual
		s.partitions, s.connections, s.valueSize, s.keySize = upTo(100), upTo(100), 10*upTo(2000), 16*random.IntN(2)
		s.batches = upTo(min(s.partitions, maxBatchesInRequests/s.connections))
		s.records = upTo(min(maxBatchBytes, maxBytesInRequests/s.connections/s.batches) / (s.valueSize + s.keySize + recordOverhead))
		s.codec, s.acks = random.IntN(len(harness.Codecs)), acks(random.IntN(int(noAck)+1))
		s.name = fmt.Sprintf("seed %d, `%d:%d:%d:%d:%d:%s`, %s", seed, s.partitions, s.connections, s.batches, s.records, s.valueSize, harness.Codecs[s.codec], s.acks)
		if s.keySize > 0 {
			s.name += ", keyed"
		}
		shapes = append(shapes, s)
	}
	return shapes
}

// sweep measures many shapes at saturation, in short runs after one warm-up.
func (b *bench) sweep(nodes int) error {
	contenders, err := b.contenders(nodes, b.rivals()...)
	if err != nil {
		return err
	}
	sides := sidesOf(contenders, asShipped)
	cold, err := b.warmOnMixture(sides)
	if err != nil {
		return err
	}
	costs := map[string]float64{} // weir's CPU-seconds for a record, by shape
	for _, s := range append(sweptShapes(), drawShapes(b.seed)...) {
		title := s.name + ", " + nodesLabel(nodes)
		r, err := b.alternate(title, sides, b.saturation(s, b.duration/sweepShortening))
		if err := errors.Join(err, b.fleet.deleteTopics()); err != nil {
			return err
		}
		r.cold = cold
		cpu := r.row(title, asShipped, perCPUSecond, times(s.cpuTarget))
		b.report(cpu)
		b.report(r.row(title, asShipped, perSecond, times(s.rateTarget)))
		if len(cpu.weir) > 0 {
			costs[s.name] = 1 / cpu.weir.median()
		}
	}
	if len(costs) > 0 {
		b.reportSweptGrowth(nodes, costs)
	}
	return nil
}

// reportSweptGrowth takes as its piece of work one record from each producer.
func (b *bench) reportSweptGrowth(nodes int, costs map[string]float64) {
	for _, pair := range [][2]shape{{tenBytes, hundredBytes}, {largeRecord, hugeRecord}, {manyProducers, fullFleet}} {
		from, to := pair[0], pair[1]
		b.reportGrowth(fmt.Sprintf("CPU time from %s to %s, %s", from.name, to.name, nodesLabel(nodes)),
			float64(to.valueSize*to.connections)/float64(from.valueSize*from.connections),
			costs[from.name]*float64(from.connections), costs[to.name]*float64(to.connections))
	}
}

// warmOnMixture runs the swept shapes all at once. It leaves out those that would soon fill the disk
// or crowd out the others, whose code the rest run too.
func (b *bench) warmOnMixture(sides []side) (cold map[side]bool, err error) {
	shapes := slices.DeleteFunc(sweptShapes(), func(s shape) bool { return s.valueSize > 1000 || s.connections > usual.connections })
	topics := map[side][]*topic{}
	cold, err = b.warmAll("a mixture of shapes", sides, perCPUSecond, func(on side) (sample, error) {
		for _, s := range shapes[len(topics[on]):] {
			t, err := on.createTopic(s.partitions, s.topicSettings)
			if err != nil {
				return nil, err
			}
			topics[on] = append(topics[on], t)
		}
		return on.meterTogether(len(shapes), func(i int) (records int64, err error) {
			err = b.withLoad(topics[on][i], shapes[i], func(l *load) error {
				err := errors.Join(l.follow(false), l.run(b.duration))
				records = l.produced()
				return err
			})
			return records, err
		})
	})
	return cold, errors.Join(err, b.fleet.deleteTopics())
}
