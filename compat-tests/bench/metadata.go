package main

import (
	"cmp"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	listedPartitions   = 50_000
	partitionsPerTopic = 10
)

var (
	listingAll      = stage{"Metadata of all", "request"}
	listingOne      = stage{"Metadata of one topic", "request"}
	listingOffsets  = stage{"ListOffsets of all", "request"}
	fetchingOffsets = stage{"OffsetFetch of all", "request"}
)

// metadataAtScale times the requests by which tools and clients survey a node with many partitions.
func (b *bench) metadataAtScale() error {
	contenders, err := b.freshContenders(1, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	room, err := partitionsKafkaHolds()
	if err != nil {
		return err
	}
	sets := map[side]*topicSet{}
	surveyAt := func(partitions int) trial {
		return func(on side) (sample, error) {
			if sets[on] == nil {
				sets[on] = on.newTopicSet(partitionsPerTopic)
			}
			if err := sets[on].stock(max(partitions/partitionsPerTopic, 1)); err != nil {
				return nil, err
			}
			return sets[on].survey(b.duration / 4)
		}
	}
	size := b.shrunk(listedPartitions)
	shared, title := min(size, room), number(float64(size))+" partitions"
	weir, measured := weirAmong(contenders)
	var small *results
	if measured {
		if small, err = b.alternate("a tenth of "+title, []side{weir}, surveyAt(min(size/10, shared))); err != nil {
			return err
		}
	}
	sharedTitle, stages := title, []stage{listingAll, listingOne, listingOffsets, fetchingOffsets}
	if shared < size {
		sharedTitle = number(float64(shared)) + " partitions, the most that Kafka can open here"
	}
	sides := sidesOf(contenders, asShipped)
	for _, on := range sides { // Stocking must not use up the time for warming.
		if _, err := surveyAt(shared)(on); err != nil {
			return on.failure(sharedTitle, err)
		}
	}
	large, err := b.warmThenAlternate(sharedTitle, sides, listingOffsets.cpu(), surveyAt(shared))
	if err != nil {
		return err
	}
	b.reportStages(sharedTitle, large, stages...)
	if err := b.fleet.retire(func(c *contender) bool { return c != weir.contender }); err != nil || !measured {
		return err
	}
	if shared < size {
		if large, err = b.alternate(title, []side{weir}, surveyAt(size)); err != nil {
			return err
		}
		for _, s := range stages {
			b.report(large.row(title, asShipped, s.elapsed(), target{}))
		}
	}
	for _, s := range stages {
		before, after := small.weirsCost(s.cpu()), large.weirsCost(s.cpu())
		if s == listingOne {
			b.report(row{title: "CPU for " + s.name + ", among 10 times the partitions", unit: costOf("change in cost"), weir: spread{after / before}, target: under(growthAllowed)})
		} else {
			b.reportGrowth("CPU for "+s.name+" "+title, float64(size)/float64(min(size/10, shared)), before, after)
		}
	}
	return b.fleet.retireAll()
}

// partitionsKafkaHolds allows each partition a descriptor and two memory maps, and leaves some for the rest.
func partitionsKafkaHolds() (int, error) {
	var descriptors syscall.Rlimit
	limitErr := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors)
	text, readErr := os.ReadFile("/proc/sys/vm/max_map_count")
	maps, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	const spare = 1000
	return max(int(min(descriptors.Max, maps/2))/spare*spare-spare, spare/2), errors.Join(limitErr, readErr, err)
}

// offsetToCommit differs between partitions, and between most topics.
func offsetToCommit(topic string, partition int32) int64 {
	return 1000*int64(topic[len(topic)-1]) + int64(partition)
}

// stock grows the set, and commits an offset for each partition in the group that is named as the set.
// Only the first topics get records, which would cost more than the survey.
func (s *topicSet) stock(topics int) error {
	had := len(s.names)
	if had >= topics {
		return nil
	}
	if had == 0 {
		if err := s.growTo(min(topics, 10), math.MaxInt); err != nil {
			return err
		}
		if err := errors.Join(s.writeOnce(harness.Patience), (&topic{on: s.on, name: s.names[0], partitions: s.partitions}).awaitCoordinators()); err != nil {
			return err
		}
	}
	if err := s.growTo(topics, math.MaxInt); err != nil {
		return err
	}
	if err := s.awaitEach(3*harness.Patience, func(p *kmsg.MetadataResponseTopicPartition) bool { return p.Leader >= 0 }); err != nil {
		return err
	}
	if err := s.inRequests(s.names[had:], 100, s.commitEach); err != nil {
		return err
	}
	ends := s.endsQuery()
	if err := harness.Poll(3*harness.Patience, func() error { return ends.check(s.on) }); err != nil {
		return err
	}
	return s.on.awaitQuiet()
}

func (s *topicSet) commitEach(w *wire, names []string) error {
	request, response := &kmsg.OffsetCommitRequest{Version: 9, Group: s.prefix, Generation: -1}, &kmsg.OffsetCommitResponse{}
	for _, name := range names {
		t := kmsg.OffsetCommitRequestTopic{Topic: name}
		for p := range int32(s.partitions) {
			t.Partitions = append(t.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p, Offset: offsetToCommit(name, p), LeaderEpoch: -1})
		}
		request.Topics = append(request.Topics, t)
	}
	return harness.Poll(harness.Patience, func() error { return cmp.Or(w.call(request, response), commitRefusal(response)) })
}

func (s *topicSet) survey(each time.Duration) (sample, error) {
	got := sample{}
	for _, q := range []query{s.metadataQuery(listingAll, nil), s.metadataQuery(listingOne, &s.names[0]), s.endsQuery(), s.offsetsQuery()} {
		if err := q.measure(s.on, each, got); err != nil {
			return nil, err
		}
	}
	return got, nil
}

func (s *topicSet) metadataQuery(stage stage, only *string) query {
	request, response, want := &kmsg.MetadataRequest{Version: 12}, &kmsg.MetadataResponse{}, len(s.names)*s.partitions
	if only != nil {
		request.Topics, want = []kmsg.MetadataRequestTopic{{Topic: only}}, s.partitions
	}
	return query{stage, request, response, want, func() (right int) {
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if s.ends[*t.Topic] != nil && p.ErrorCode == 0 && p.Leader == s.on.Nodes[0].ID && slices.Equal(p.ISR, []int32{p.Leader}) {
					right++
				}
			}
		}
		return right
	}}
}

func (s *topicSet) endsQuery() query {
	request, response := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1}, &kmsg.ListOffsetsResponse{}
	var partitions []kmsg.ListOffsetsRequestTopicPartition
	for p := range int32(s.partitions) {
		partitions = append(partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	for _, name := range s.names {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: partitions})
	}
	return query{listingOffsets, request, response, len(s.names) * s.partitions, func() (right int) {
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.Offset == s.ends[t.Topic][p.Partition] {
					right++
				}
			}
		}
		return right
	}}
}

func (s *topicSet) offsetsQuery() query {
	request, response := &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: s.prefix}}}, &kmsg.OffsetFetchResponse{}
	return query{fetchingOffsets, request, response, len(s.names) * s.partitions, func() (right int) {
		for _, g := range response.Groups {
			for _, t := range g.Topics {
				for _, p := range t.Partitions {
					if p.ErrorCode == 0 && p.Offset == offsetToCommit(t.Topic, p.Partition) {
						right++
					}
				}
			}
		}
		return right
	}}
}
