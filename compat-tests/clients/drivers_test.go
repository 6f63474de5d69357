package clients

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// client drives one Kafka client with its default settings, apart from shorter timers.
type client struct {
	name    string
	lacks   lacks
	produce func(t *testing.T, c *h.Cluster, topic string, records []*kgo.Record)
	consume func(t *testing.T, c *h.Cluster, s subscription) consumer
}

// lacks is what a client cannot write or read.
type lacks struct {
	codecsFrom string // this one of h.Codecs and those after it
	timestamps bool   // of its own choosing
	empty      bool   // keys and values that are empty and not null
	header     string // the one of headers with this name
}

func (l lacks) codecs() []string {
	if l.codecsFrom == "" {
		return h.Codecs
	}
	return h.Codecs[:slices.Index(h.Codecs, l.codecsFrom)]
}

type subscription struct{ topic, group, rebalancing string }

// consumer is a running group member that commits what it has read.
type consumer interface {
	Lines() []string
	Stop() error
}

var clients = []client{
	program("java", func(args ...string) *exec.Cmd { return h.Java("PlainClient", args...) }),
	program("confluent-kafka", func(args ...string) *exec.Cmd { return h.Python("plain_client.py", args...) }),
	{name: "kcat", lacks: lacks{timestamps: true, empty: true}, produce: kcatProduce, consume: kcatConsume},
	{name: "franz-go", produce: franzProduce, consume: franzConsume},
}

func program(name string, command func(args ...string) *exec.Cmd) client {
	return client{
		name: name,
		produce: func(t *testing.T, c *h.Cluster, topic string, records []*kgo.Record) {
			h.Run(t, h.WithInput(command("produce", c.Bootstrap(), topic), input(records)))
		},
		consume: func(t *testing.T, c *h.Cluster, s subscription) consumer {
			return h.Background(t, command("consume", c.Bootstrap(), s.topic, s.group, s.rebalancing))
		},
	}
}

func inPartition(records []*kgo.Record, partition int) []*kgo.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return int(r.Partition) != partition })
}

func kcatProduce(t *testing.T, c *h.Cluster, topic string, records []*kgo.Record) {
	const keyEnd, recordEnd = "<key-end>", "<record-end>"
	for partition, codec := range h.Codecs {
		args := []string{"-P", "-b", c.Bootstrap(), "-t", topic, "-p", fmt.Sprint(partition), "-z", codec, "-Z", "-K", keyEnd, "-D", recordEnd}
		for _, header := range headers {
			if header.Value != nil {
				header.Key += "=" + string(header.Value)
			}
			args = append(args, "-H", header.Key)
		}
		var text strings.Builder
		for _, record := range inPartition(records, partition) {
			text.WriteString(string(record.Key) + keyEnd + string(record.Value) + recordEnd)
		}
		h.Run(t, h.WithInput(h.Kcat(args...), text.String()))
	}
}

type kcatConsumer struct{ *h.Process }

func kcatConsume(t *testing.T, c *h.Cluster, s subscription) consumer {
	strategy := map[string]string{"eager": "range", "cooperative": "cooperative-sticky"}[s.rebalancing]
	// -E keeps kcat running while every broker is down.
	return kcatConsumer{h.Background(t, h.Kcat("-b", c.Bootstrap(), "-G", s.group, "-u", "-E", "-f", `%p %o %T %K %S\n%h\n%k%s`,
		"-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms=200", "-X", "heartbeat.interval.ms=200",
		"-X", "reconnect.backoff.max.ms=500", "-X", "partition.assignment.strategy="+strategy, s.topic))}
}

// Lines translates the records that kcat has printed in full.
func (k kcatConsumer) Lines() []string {
	output := bufio.NewReader(strings.NewReader(k.Stdout()))
	var records []*kgo.Record
	for {
		record, err := readKcatRecord(output)
		if err != nil {
			return lines(records)
		}
		records = append(records, record)
	}
}

func readKcatRecord(output *bufio.Reader) (*kgo.Record, error) {
	var r kgo.Record
	var timestamp int64
	var keyLength, valueLength int
	if _, err := fmt.Fscanln(output, &r.Partition, &r.Offset, &timestamp, &keyLength, &valueLength); err != nil {
		return nil, err
	}
	r.Timestamp = time.UnixMilli(timestamp)
	pairs, err := output.ReadString('\n')
	if err != nil {
		return nil, err
	}
	for pair := range strings.FieldsFuncSeq(pairs, func(c rune) bool { return c == ',' || c == '\n' }) {
		name, value, _ := strings.Cut(pair, "=")
		header := kgo.RecordHeader{Key: name}
		if value != "NULL" {
			header.Value = []byte(value)
		}
		r.Headers = append(r.Headers, header)
	}
	if r.Key, err = readNullable(output, keyLength); err != nil {
		return nil, err
	}
	r.Value, err = readNullable(output, valueLength)
	return &r, err
}

func readNullable(output io.Reader, length int) ([]byte, error) {
	if length < 0 {
		return nil, nil
	}
	data := make([]byte, length)
	_, err := io.ReadFull(output, data)
	return data, err
}

func franzProduce(t *testing.T, c *h.Cluster, topic string, records []*kgo.Record) {
	for partition, codec := range h.ClientCodecs {
		producer := c.Client(t, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec))
		require.NoError(t, producer.ProduceSync(h.Context(t), inPartition(records, partition)...).FirstErr())
	}
}

type franzConsumer struct {
	stop func()
	mu   sync.Mutex
	read []string
}

func franzConsume(t *testing.T, c *h.Cluster, s subscription) consumer {
	balancer := map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()}[s.rebalancing]
	client := c.Client(t, kgo.ConsumeTopics(s.topic), kgo.ConsumerGroup(s.group), kgo.Balancers(balancer),
		kgo.AutoCommitInterval(200*time.Millisecond), kgo.HeartbeatInterval(200*time.Millisecond), kgo.MetadataMinAge(200*time.Millisecond))
	f := &franzConsumer{}
	var polling sync.WaitGroup
	polling.Go(func() {
		for {
			fetches := client.PollFetches(context.Background())
			if fetches.IsClientClosed() {
				return
			}
			fetches.EachError(func(_ string, _ int32, err error) {
				// franz-go reports each lost connection to the coordinator, and then rejoins.
				var session *kgo.ErrGroupSession
				assert.ErrorAs(t, err, &session)
			})
			f.mu.Lock()
			f.read = append(f.read, lines(fetches.Records())...)
			f.mu.Unlock()
		}
	})
	f.stop = func() {
		client.Close()
		polling.Wait()
	}
	t.Cleanup(f.stop)
	return f
}

func (f *franzConsumer) Lines() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.read)
}

func (f *franzConsumer) Stop() error {
	f.stop()
	return nil
}
