package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// topic is a topic on one contender, with as many replicas as that has nodes.
type topic struct {
	on         *contender
	name       string
	id         [16]byte
	partitions int
}

// withAdmin lends a new admin client, which so knows nothing of earlier restarts.
func (c *contender) withAdmin(use func(context.Context, *kadm.Client) error) error {
	admin, err := kadm.NewOptClient(c.adminOptions()...)
	if err != nil {
		return err
	}
	defer admin.Close()
	admin.SetTimeoutMillis(int32(harness.Patience.Milliseconds()))
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	return use(ctx, admin)
}

// createTopic makes a topic with the side's way of syncing, and returns once all of it is served.
func (s side) createTopic(partitions int, settings harness.Props) (*topic, error) {
	s.topicsMade++
	t := &topic{on: s.contender, name: fmt.Sprintf("bench%d", s.topicsMade), partitions: partitions}
	configs := map[string]*string{}
	for _, props := range []harness.Props{s.topicSettings(), settings} {
		for key, value := range props {
			configs[key] = &value
		}
	}
	err := s.withAdmin(func(ctx context.Context, admin *kadm.Client) error {
		created, err := admin.CreateTopic(ctx, int32(partitions), int16(len(s.Nodes)), configs, t.name)
		t.id = created.ID
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("creating a topic of %d partitions: %w", partitions, err)
	}
	s.topics = append(s.topics, t)
	_, err = t.ends()
	return t, err
}

// deleteTopics deletes every topic and waits for its files to go, which is work for the broker.
func (c *contender) deleteTopics() error {
	for len(c.topics) > 0 {
		name := c.topics[0].name
		c.topics = c.topics[1:]
		err := c.withAdmin(func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.DeleteTopic(ctx, name)
			return err
		})
		if err == nil {
			err = harness.Poll(harness.Patience, func() error { return c.holdsNoFilesOf(name) })
		}
		if err != nil {
			return fmt.Errorf("deleting topic %s on %s: %w", name, c.name, err)
		}
	}
	return nil
}

func (c *contender) holdsNoFilesOf(topic string) error {
	for _, n := range c.Nodes {
		if left, err := filepath.Glob(filepath.Join(n.LogDirs[0], topic+"-*")); err != nil || len(left) > 0 {
			return errors.Join(fmt.Errorf("node %d still has %d of its folders", n.ID, len(left)), err)
		}
	}
	return nil
}

// describe returns the topic's partitions as one broker sees them.
func (t *topic) describe(w *wire) ([]kmsg.MetadataResponseTopicPartition, error) {
	var response kmsg.MetadataResponse
	if err := w.call(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}, &response); err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != t.partitions {
		return nil, fmt.Errorf("metadata does not list the %d partitions of %s", t.partitions, t.name)
	}
	return response.Topics[0].Partitions, nil
}

// ends waits until every partition is served with all its replicas in sync, and returns the end
// offsets by leader's address and partition.
func (t *topic) ends() (ends map[string]map[int32]int64, err error) {
	err = harness.Poll(harness.Patience, func() error {
		if ends, err = t.leaders(); err != nil {
			return err
		}
		for addr, led := range ends {
			if err := t.listEnds(addr, led); err != nil {
				return err
			}
		}
		return nil
	})
	return ends, err
}

func (t *topic) leaders() (map[string]map[int32]int64, error) {
	var partitions []kmsg.MetadataResponseTopicPartition
	for _, n := range t.on.Nodes {
		w, err := dial(n.Addr)
		if err != nil {
			return nil, err
		}
		partitions, err = t.describe(w)
		if err := errors.Join(err, w.Close()); err != nil {
			return nil, err
		}
		for _, p := range partitions {
			if p.Leader < 0 || len(p.ISR) < len(t.on.Nodes) {
				return nil, fmt.Errorf("%s-%d has leader %d and ISR %v", t.name, p.Partition, p.Leader, p.ISR)
			}
		}
	}
	leaders := map[string]map[int32]int64{}
	for _, p := range partitions {
		addr := t.on.Node(p.Leader).Addr
		if leaders[addr] == nil {
			leaders[addr] = map[int32]int64{}
		}
		leaders[addr][p.Partition] = -1
	}
	return leaders, nil
}

// listEnds fills in the end offset of each partition in ends.
func (t *topic) listEnds(addr string, ends map[int32]int64) error {
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for _, partition := range slices.Sorted(maps.Keys(ends)) {
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	var response kmsg.ListOffsetsResponse
	if err := ask(addr, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{asked}}, &response); err != nil {
		return err
	}
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			if p.ErrorCode != 0 {
				return fmt.Errorf("listing the end of %s-%d: %w", t.name, p.Partition, kerr.ErrorForCode(p.ErrorCode))
			}
			ends[p.Partition] = p.Offset
		}
	}
	return nil
}

// holds checks that the topic is served and has exactly so many records.
func (t *topic) holds(want int64) error {
	ends, err := t.ends()
	if err != nil {
		return err
	}
	var got int64
	for _, led := range ends {
		for _, end := range led {
			got += end
		}
	}
	if got != want {
		return fmt.Errorf("%s holds %d records, and %d were acknowledged", t.name, got, want)
	}
	return nil
}

func (t *topic) set(name, value string) error {
	return t.on.withAdmin(func(ctx context.Context, admin *kadm.Client) error {
		altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, t.name)
		if err != nil {
			return err
		}
		_, err = altered.On(t.name, func(r *kadm.AlterConfigsResponse) error { return r.Err })
		return err
	})
}

// size returns the bytes in the topic's first partition.
func (t *topic) size() (int64, error) {
	var response kmsg.DescribeLogDirsResponse
	request := &kmsg.DescribeLogDirsRequest{Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: t.name, Partitions: []int32{0}}}}
	if err := ask(t.on.Nodes[0].Addr, request, &response); err != nil {
		return 0, err
	}
	for _, dir := range response.Dirs {
		for _, described := range dir.Topics {
			if described.Topic == t.name && len(described.Partitions) == 1 {
				return described.Partitions[0].Size, nil
			}
		}
	}
	return 0, fmt.Errorf("DescribeLogDirs does not list %s", t.name)
}
