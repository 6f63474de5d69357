package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// saramaClient picks request versions from the Kafka version that it is given.
type saramaClient struct {
	addrs   []string
	version sarama.KafkaVersion
}

func (c saramaClient) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = c.version
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = often
	config.Consumer.Group.Heartbeat.Interval = often
	return config
}

func (c saramaClient) produce(topic string, partition int32, records []record) {
	config := c.config()
	config.Producer.Compression = sarama.CompressionCodec(partition)
	producer := must(sarama.NewSyncProducer(c.addrs, config))
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		message := &sarama.ProducerMessage{
			Topic: topic, Partition: partition, Timestamp: r.time, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value),
		}
		for _, h := range r.headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(h.name), Value: h.value})
		}
		messages = append(messages, message)
	}
	check(errors.Join(producer.SendMessages(messages), producer.Close()))
}

func (c saramaClient) consume(ctx context.Context, topic, group string) {
	member := must(sarama.NewConsumerGroup(c.addrs, group, c.config()))
	for ctx.Err() == nil {
		check(member.Consume(ctx, []string{topic}, printer{}))
	}
	check(member.Close())
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		r := record{partition: message.Partition, offset: message.Offset, time: message.Timestamp, key: message.Key, value: message.Value}
		for _, h := range message.Headers {
			r.headers = append(r.headers, header{string(h.Key), h.Value})
		}
		r.print()
		session.MarkMessage(message, "")
	}
	return nil
}

func (c saramaClient) replace(oldTopic, newTopic string) {
	admin := must(sarama.NewClusterAdmin(c.addrs, c.config()))
	brokers, _, err := admin.DescribeCluster()
	check(err)
	settings := map[string]*string{"retention.ms": must(admin.ListTopics())[oldTopic].ConfigEntries["retention.ms"]}
	check(admin.CreateTopic(newTopic, &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: int16(len(brokers)), ConfigEntries: settings}, false))
	check(errors.Join(admin.DeleteTopic(oldTopic), admin.Close()))
}

func (c saramaClient) transact(topic, id string) {
	start := func() sarama.SyncProducer {
		config := c.config()
		config.Producer.Transaction.ID = id
		return must(sarama.NewSyncProducer(c.addrs, config))
	}
	write := func(producer sarama.SyncProducer, value string, groupOffset int64) sarama.SyncProducer {
		check(producer.BeginTxn())
		check(producer.SendMessages([]*sarama.ProducerMessage{{Topic: topic, Value: sarama.StringEncoder(value)}}))
		if groupOffset > 0 {
			check(producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{topic: {{Offset: groupOffset, LeaderEpoch: -1}}}, id))
		}
		return producer
	}
	zombie := start()
	check(write(zombie, "first", 1).CommitTxn())
	check(write(zombie, "aborted", 2).AbortTxn())
	write(zombie, "fenced", 0)
	successor := start()
	if err := zombie.CommitTxn(); errors.Is(err, sarama.ErrProducerFenced) || errors.Is(err, sarama.ErrInvalidProducerEpoch) {
		fmt.Println("fenced")
	} else {
		check(err)
	}
	check(write(successor, "last", 0).CommitTxn())
}
