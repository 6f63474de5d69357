package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	adminTimeoutMs = int32(harness.Patience / time.Millisecond)
	// mostChangesPerRequest keeps below the 10,000 topics and partitions that Kafka creates at once.
	mostChangesPerRequest = 9_000
)

// topicSet is many topics of one size, with as many replicas as the contender has nodes.
type topicSet struct {
	on         *contender
	prefix     string
	partitions int // of each
	names      []string
	// ends has, by topic and partition, the offset after the last acknowledged record.
	ends map[string][]int64
}

func (c *contender) newTopicSet(partitions int) *topicSet {
	c.topicsMade++
	return &topicSet{on: c, prefix: fmt.Sprintf("set%d.", c.topicsMade), partitions: partitions, ends: map[string][]int64{}}
}

// inRequests passes names to send on one connection, so many at a time or as many as Kafka takes.
func (s *topicSet) inRequests(names []string, perRequest int, send func(*wire, []string) error) error {
	w, err := dial(s.on.Nodes[0].Addr)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(names, min(perRequest, mostChangesPerRequest/(1+s.partitions))) {
		if err = send(w, some); err != nil {
			break
		}
	}
	return errors.Join(err, w.Close())
}

// growTo creates topics until there are count.
func (s *topicSet) growTo(count, perRequest int) error {
	had := len(s.names)
	for i := had; i < count; i++ {
		s.names = append(s.names, fmt.Sprint(s.prefix, "orders-", i))
		s.ends[s.names[i]] = make([]int64, s.partitions)
	}
	return s.inRequests(s.names[had:], perRequest, func(w *wire, names []string) error {
		request, response := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: adminTimeoutMs}, &kmsg.CreateTopicsResponse{}
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(s.partitions), ReplicationFactor: int16(len(s.on.Nodes))})
		}
		err := w.call(request, response)
		return errors.Join(err, allSucceeded(response.Topics, len(names), func(t *kmsg.CreateTopicsResponseTopic) int16 { return t.ErrorCode }))
	})
}

// allSucceeded checks that a reply has so many entries, none with an error.
func allSucceeded[T any](entries []T, want int, code func(*T) int16) error {
	for i := range entries {
		if err := kerr.ErrorForCode(code(&entries[i])); err != nil {
			return err
		}
	}
	if len(entries) != want {
		return fmt.Errorf("a reply has %d entries of type %T, not %d", len(entries), *new(T), want)
	}
	return nil
}

// remove deletes the topics, and returns once no node lists them or has their files.
func (s *topicSet) remove(perRequest int) error {
	err := s.inRequests(s.names, perRequest, func(w *wire, names []string) error {
		var response kmsg.DeleteTopicsResponse
		err := w.call(&kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: adminTimeoutMs, TopicNames: names}, &response)
		return errors.Join(err, allSucceeded(response.Topics, len(names), func(t *kmsg.DeleteTopicsResponseTopic) int16 { return t.ErrorCode }))
	})
	for _, n := range s.on.Nodes {
		if err == nil {
			err = harness.Poll(harness.Patience, func() error { return s.goneFrom(n) })
		}
	}
	return err
}

func (s *topicSet) goneFrom(n *harness.Node) error {
	entries, err := os.ReadDir(n.LogDirs[0])
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, s.prefix) || strings.HasSuffix(name, ".weir-deleted") {
			return fmt.Errorf("node %d still has %s", n.ID, name)
		}
	}
	listed, err := s.listedBy(n)
	if err == nil && len(listed) > 0 {
		err = fmt.Errorf("node %d still lists %s", n.ID, *listed[0].Topic)
	}
	return err
}

func (s *topicSet) listedBy(n *harness.Node) ([]kmsg.MetadataResponseTopic, error) {
	var response kmsg.MetadataResponse
	err := ask(n.Addr, &kmsg.MetadataRequest{Version: 12}, &response)
	return slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return !strings.HasPrefix(*t.Topic, s.prefix) }), err
}

// awaitEach waits until every node lists every partition in a state that passes the test.
func (s *topicSet) awaitEach(limit time.Duration, test func(*kmsg.MetadataResponseTopicPartition) bool) error {
	return harness.Poll(limit, func() error {
		for _, n := range s.on.Nodes {
			listed, err := s.listedBy(n)
			if err != nil || len(listed) != len(s.names) {
				return errors.Join(err, fmt.Errorf("node %d lists %d of %d topics", n.ID, len(listed), len(s.names)))
			}
			for _, t := range listed {
				for i := range t.Partitions {
					if p := &t.Partitions[i]; !test(p) {
						return fmt.Errorf("%s-%d has leader %d and ISR %v", *t.Topic, p.Partition, p.Leader, p.ISR)
					}
				}
			}
		}
		return nil
	})
}
