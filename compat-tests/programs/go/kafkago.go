package main

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
)

type kafkaGoClient struct{ addrs []string }

func (c kafkaGoClient) produce(topic string, partition int32, records []record) {
	writer := &kafka.Writer{
		Addr: kafka.TCP(c.addrs...), Topic: topic, RequiredAcks: kafka.RequireAll, BatchTimeout: often, Compression: kafka.Compression(partition),
		Balancer: kafka.BalancerFunc(func(kafka.Message, ...int) int { return int(partition) }),
	}
	var messages []kafka.Message
	for _, r := range records {
		message := kafka.Message{Time: r.time, Key: r.key, Value: r.value}
		for _, h := range r.headers {
			message.Headers = append(message.Headers, kafka.Header{Key: h.name, Value: h.value})
		}
		messages = append(messages, message)
	}
	check(errors.Join(writer.WriteMessages(context.Background(), messages...), writer.Close()))
}

func (c kafkaGoClient) consume(ctx context.Context, topic, group string) {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: c.addrs, Topic: topic, GroupID: group, HeartbeatInterval: often, MaxWait: 5 * often})
	for {
		message, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			check(reader.Close())
			return
		}
		check(err)
		r := record{partition: int32(message.Partition), offset: message.Offset, time: message.Time, key: message.Key, value: message.Value}
		for _, h := range message.Headers {
			r.headers = append(r.headers, header{h.Key, h.Value})
		}
		r.print()
	}
}

func (c kafkaGoClient) replace(oldTopic, newTopic string) {
	ctx, admin := context.Background(), &kafka.Client{Addr: kafka.TCP(c.addrs...)}
	brokers := must(admin.Metadata(ctx, &kafka.MetadataRequest{})).Brokers
	described := must(admin.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
		{ResourceType: kafka.ResourceTypeTopic, ResourceName: oldTopic, ConfigNames: []string{"retention.ms"}},
	}})).Resources[0]
	check(described.Error)
	check(must(admin.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: newTopic, NumPartitions: 2, ReplicationFactor: len(brokers),
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: described.ConfigEntries[0].ConfigValue}},
	}}})).Errors[newTopic])
	check(must(admin.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{oldTopic}})).Errors[oldTopic])
}
