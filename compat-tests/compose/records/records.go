// Package records writes numbered records and checks that they come back, from the host or a container.
package records

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Write produces the numbers from first up to end with acks=all, spread over the topic's partitions.
func Write(ctx context.Context, bootstrap []string, topic string, first, end int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap...), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	var batch []*kgo.Record
	for number := first; number < end; number++ {
		batch = append(batch, kgo.StringRecord(strconv.Itoa(number)))
	}
	return client.ProduceSync(ctx, batch...).FirstErr()
}

// Check reads the topic from its start until it has seen each number below end, once, and in order within its partition.
func Check(ctx context.Context, bootstrap []string, topic string, end int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap...), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	seen, lowest := map[int]bool{}, map[int32]int{}
	for len(seen) < end {
		fetches := client.PollFetches(ctx)
		if err := errors.Join(ctx.Err(), fetches.Err()); err != nil {
			return fmt.Errorf("after %d of %d records: %w", len(seen), end, err)
		}
		for record := range fetches.RecordsAll() {
			number, err := strconv.Atoi(string(record.Value))
			if err != nil || seen[number] || number < lowest[record.Partition] || number >= end {
				return fmt.Errorf("partition %d offset %d holds %q, which is unknown, repeated or out of order", record.Partition, record.Offset, record.Value)
			}
			seen[number], lowest[record.Partition] = true, number
		}
	}
	return nil
}
