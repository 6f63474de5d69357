package broker

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
)

const (
	oddNodeID = 4242
	oddRounds = 12
	// oddWait is how long a request that may wait for minutes is given before the next is sent.
	oddWait = 20 * time.Millisecond
)

// oddities fills requests with values that are nearly right, so that they get past a handler's first check.
type oddities struct {
	*rand.Rand
	topic   protocol.TopicID
	numbers []int64
}

func pick[T any](o *oddities, choices ...T) T { return choices[o.IntN(len(choices))] }

func (o *oddities) text(field string) string {
	switch {
	case o.IntN(8) == 0:
		return pick(o, "", "..", "\xff", "(", protocol.OffsetsTopic, protocol.TransactionsTopic, "4242", strings.Repeat("x", 300))
	case field == "Name":
		return pick(o, "range", "retention.ms", "cleanup.policy", "segment.bytes", "consumer.session.timeout.ms")
	case field == "Value":
		return pick(o, "0", "-1", "compact", "9223372036854775807")
	case field == "ProtocolType":
		return "consumer"
	case field == "MemberID" || field == "InstanceID":
		return pick(o, "", "a", "b")
	}
	return "odd"
}

func (o *oddities) number(field string) int64 {
	switch {
	case o.IntN(4) == 0:
		return pick(o, o.numbers...)
	case strings.Contains(field, "Timeout") || strings.Contains(field, "Bytes"):
		return 10_000
	}
	return pick[int64](o, 0, 0, 0, 1, -1, 2)
}

func (o *oddities) bytes(field string) []byte {
	if field != "Records" {
		return pick(o, nil, []byte{}, []byte{0xff}, (&kmsg.ConsumerMemberMetadata{Topics: []string{"odd"}}).AppendTo(nil))
	}
	header := protocol.BatchHeader{
		ProducerID: o.number(""), ProducerEpoch: int16(o.number("")), BaseSequence: int32(o.number("")), Transactional: o.IntN(3) == 0,
	}
	return must(batchOf(header, o.number(""), []byte("a"), nil).Recompress(protocol.Codec(o.IntN(5))))
}

func (o *oddities) fill(v reflect.Value, field string) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.Struct:
		for member, value := range v.Fields() {
			o.fill(value, member.Name)
		}
	case kind == reflect.Array:
		v.Set(reflect.ValueOf(pick(o, o.topic, o.topic, protocol.TopicID{})).Convert(v.Type()))
	case kind == reflect.Bool:
		v.SetBool(o.IntN(2) == 0)
	case kind == reflect.String:
		v.SetString(o.text(field))
	case v.CanInt():
		v.SetInt(o.number(field))
	case v.CanUint():
		v.SetUint(uint64(o.number(field)))
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(o.bytes(field))
	case kind == reflect.Pointer && o.IntN(2) == 0:
		v.Set(reflect.New(v.Type().Elem()))
		o.fill(v.Elem(), field)
	case kind == reflect.Slice && o.IntN(6) > 0:
		count := pick(o, 0, 1, 1, 1, 2, 3)
		v.Set(reflect.MakeSlice(v.Type(), count, count))
		for i := range count {
			o.fill(v.Index(i), field)
		}
	}
}

// frame returns a request of the given kind. One in three is then damaged behind its key and version.
func (o *oddities) frame(key, version int16) []byte {
	o.numbers = []int64{-2, 3, 4, 32, math.MaxInt16, math.MaxInt32, math.MinInt32, math.MaxInt64, math.MinInt64}
	if key != kmsg.UnregisterBroker.Int16() && key != kmsg.UnregisterController.Int16() {
		o.numbers = append(o.numbers, oddNodeID, oddNodeID)
	}
	req := kmsg.RequestForKey(key)
	o.fill(reflect.ValueOf(req).Elem(), "")
	req.SetVersion(version)
	frame := frameOf(req)
	const kept = lengthSize + 4
	switch at := kept + o.IntN(len(frame)-kept); o.IntN(9) {
	case 0:
		frame = frame[:at]
	case 1:
		frame[at] ^= 1 << o.IntN(8)
	case 2:
		frame[at] = pick[byte](o, 0, 0x7f, 0x80, 0xff)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	return frame
}

func TestOddAndDamagedRequestsHarmNobodyElse(t *testing.T) {
	t.Parallel()
	n := startNode(t, map[string]string{"node.id": "4242", "log.cleaner.backoff.ms": "10"})
	n.createTopic("bystander", 1, nil)
	bystander, o, ctx := newWriter(n, "bystander"), &oddities{Rand: rand.New(rand.NewPCG(1, 2))}, bounded(t)
	w := n.connect()
	for range oddRounds {
		// The last round may have deleted any of these.
		must(n.ensureInternalTopic(ctx, protocol.OffsetsTopic))
		must(n.ensureInternalTopic(ctx, protocol.TransactionsTopic))
		must(n.cluster.Controller().CreateTopics(ctx, []controller.NewTopic{{Name: "odd", Partitions: 2, ReplicationFactor: 1}}, false))
		if topic := n.cluster.Image().Topic("odd"); topic != nil {
			o.topic = topic.ID
		}
		for _, key := range o.Perm(len(n.apis)) {
			api := n.apis[key]
			if api == nil {
				continue
			}
			for version := api.min; version <= api.max; version++ {
				check(t, w.SetDeadline(time.Now().Add(oddWait)))
				if w.exchange(o.frame(api.key, version)) != nil {
					check(t, w.Close())
					w = n.connect()
				}
			}
		}
		bystander.write(1, 1, 0)
	}
	bystander.flush()
	n.drain()
	check(t, n.start())
	n.expectValues("bystander", bystander.sent)
}
