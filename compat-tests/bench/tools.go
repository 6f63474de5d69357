package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weirmq/weir/compat-tests/harness"
)

// toolRecordsPerSecond sizes a run of the tools, which take a count and not a duration.
const toolRecordsPerSecond = 250_000

var (
	toolJVM      = []string{"-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"}
	producedRate = rateOf("records produced per second")
	consumedRate = rateOf("records consumed per second")
)

// tools confirms the bulk figure with Kafka's own Java tools. They cost more CPU than either broker,
// so their rates say little and have no target.
func (b *bench) tools() error {
	contenders, err := b.contenders(1, b.rivals()...)
	if err != nil {
		return err
	}
	const title = "perf-test tools, records of 1,000 B"
	records := max(int64(b.duration.Seconds()*toolRecordsPerSecond), 1000)
	r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), perCPUSecond, func(on side) (sample, error) {
		t, err := on.createTopic(bulk.partitions, nil)
		if err == nil {
			err = t.awaitCoordinators()
		}
		if err != nil {
			return nil, err
		}
		got := sample{}
		spent, err := on.meter(func() (err error) {
			if got[producedRate], err = t.producerPerfTest(records); err == nil {
				got[consumedRate], err = t.consumerPerfTest(records)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		got[perCPUSecond] = float64(records) / spent.cpu.Seconds()
		return got, errors.Join(t.holds(records), on.deleteTopics())
	})
	if err != nil {
		return err
	}
	b.report(r.row(title, asShipped, perCPUSecond, times(bulk.cpuTarget)))
	b.report(r.row(title, asShipped, producedRate, target{}))
	b.report(r.row(title, asShipped, consumedRate, target{}))
	return nil
}

func (t *topic) producerPerfTest(records int64) (rate float64, err error) {
	// Without a file the tool draws a random number for every byte, and measures only that.
	payloads := filepath.Join(t.on.Nodes[0].Dir, "payloads")
	if err := os.WriteFile(payloads, []byte(base64.StdEncoding.EncodeToString(randomBytes(bulk.valueSize*3/4))), 0o600); err != nil {
		return 0, err
	}
	summary, err := lastLineOf("kafka-producer-perf-test", "--bootstrap-server", t.on.Bootstrap(), "--topic", t.name, "--num-records", fmt.Sprint(records),
		"--throughput", "-1", "--payload-file", payloads, "--command-property", "acks=all", "batch.size=102400", "linger.ms=5")
	if err != nil {
		return 0, err
	}
	var sent int64
	if _, err := fmt.Sscanf(summary, "%d records sent, %f records/sec", &sent, &rate); err != nil || sent != records {
		return 0, fmt.Errorf("the producer was to send %d records, and says %q", records, summary)
	}
	return rate, nil
}

func (t *topic) consumerPerfTest(records int64) (rate float64, err error) {
	const consumedColumn, fetchRateColumn = 4, 9
	summary, err := lastLineOf("kafka-consumer-perf-test", "--bootstrap-server", t.on.Bootstrap(), "--topic", t.name, "--group", t.name,
		"--num-records", fmt.Sprint(records), "--timeout", fmt.Sprint(harness.Patience.Milliseconds()))
	if err != nil {
		return 0, err
	}
	columns := strings.Split(summary, ", ")
	if len(columns) <= fetchRateColumn || columns[consumedColumn] != fmt.Sprint(records) {
		return 0, fmt.Errorf("the consumer was to read %d records, and says %q", records, summary)
	}
	return strconv.ParseFloat(columns[fetchRateColumn], 64)
}

func lastLineOf(tool string, args ...string) (string, error) {
	output, err := harness.Output(harness.ToolWith(toolJVM, tool, args...))
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:], err
}
