package migrate_test

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// fakeSource is a broker of one-partition topics whose logs a test may bend as no real one lets it.
// It fails the test if it is sent anything but a question.
type fakeSource struct {
	t        *testing.T
	listener net.Listener

	mu     sync.Mutex
	topics map[string]*fakeLog
}

type fakeLog struct {
	id         byte
	epoch      int32
	start, end int64
	batches    []protocol.Batch
	settings   map[string]string
}

func (l *fakeLog) add(batches ...protocol.Batch) {
	for _, b := range batches {
		l.batches, l.end = append(l.batches, b), b.NextOffset()
	}
}

func newFakeSource(t *testing.T) *fakeSource {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := &fakeSource{t: t, listener: listener, topics: map[string]*fakeLog{}}
	t.Cleanup(func() { must(t, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

// edit changes a topic, which it creates if need be.
func (s *fakeSource) edit(topic string, change func(*fakeLog)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[topic] == nil {
		s.topics[topic] = &fakeLog{id: 1, epoch: 40}
	}
	change(s.topics[topic])
}

// fakeVersions are old ones, so fetches name their topics.
var fakeVersions = map[kmsg.Key]int16{kmsg.Fetch: 11, kmsg.ListOffsets: 5, kmsg.ListGroups: 2, kmsg.DescribeConfigs: 3, kmsg.DescribeACLs: 1}

func (s *fakeSource) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	for {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		frame := kbin.Reader{Src: make([]byte, size)}
		if _, err := io.ReadFull(conn, frame.Src); err != nil {
			return
		}
		req := kmsg.RequestForKey(frame.Int16())
		req.SetVersion(frame.Int16())
		out := kbin.AppendInt32(make([]byte, 4), frame.Int32())
		if frame.NullableString(); req.IsFlexible() {
			if kmsg.SkipTags(&frame); req.Key() != kmsg.ApiVersions.Int16() {
				out = append(out, 0)
			}
		}
		if err := req.ReadFrom(frame.Src); err != nil {
			s.t.Error(err)
		}
		if fetch, ok := req.(*kmsg.FetchRequest); ok {
			time.Sleep(time.Duration(min(fetch.MaxWaitMillis, 20)) * time.Millisecond) // as a broker waits for more
		}
		out = s.answer(req).AppendTo(out)
		binary.BigEndian.PutUint32(out, uint32(len(out)-4))
		if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

func (s *fakeSource) answer(request kmsg.Request) kmsg.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := request.ResponseKind()
	switch resp := response.(type) {
	case *kmsg.ApiVersionsResponse:
		resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 12}, {ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: 3}}
		for key, version := range fakeVersions {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
		}
	case *kmsg.MetadataResponse:
		s.describe(request.(*kmsg.MetadataRequest), resp)
	case *kmsg.FetchResponse:
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			resp.Topics = append(resp.Topics,
				kmsg.FetchResponseTopic{Topic: topic.Topic, Partitions: []kmsg.FetchResponseTopicPartition{s.topics[topic.Topic].fetch(topic.Partitions[0])}})
		}
	case *kmsg.ListOffsetsResponse:
		for _, topic := range request.(*kmsg.ListOffsetsRequest).Topics {
			found := kmsg.ListOffsetsResponseTopicPartition{Offset: s.topics[topic.Topic].end}
			if topic.Partitions[0].Timestamp == -2 {
				found.Offset = s.topics[topic.Topic].start
			}
			resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{found}})
		}
	case *kmsg.DescribeConfigsResponse:
		for _, asked := range request.(*kmsg.DescribeConfigsRequest).Resources {
			described := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
			for name, value := range s.topics[asked.ResourceName].settings {
				described.Configs = append(described.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value, Source: kmsg.ConfigSourceDynamicTopicConfig})
			}
			resp.Resources = append(resp.Resources, described)
		}
	case *kmsg.DescribeACLsResponse:
		resp.ErrorCode = kerr.SecurityDisabled.Code
	case *kmsg.ListGroupsResponse:
	default:
		s.t.Errorf("the source was sent %s", kmsg.NameForKey(request.Key()))
	}
	return response
}

func (s *fakeSource) describe(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	if req.AllowAutoTopicCreation {
		s.t.Error("the source was asked to create topics")
	}
	resp.ClusterID, resp.ControllerID = new("fake"), 1
	resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "127.0.0.1", Port: int32(s.listener.Addr().(*net.TCPAddr).Port)}}
	for _, asked := range req.Topics {
		topic := kmsg.MetadataResponseTopic{Topic: asked.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code, AuthorizedOperations: math.MinInt32}
		if log := s.topics[*asked.Topic]; log != nil {
			topic.ErrorCode, topic.TopicID = 0, [16]byte([]byte(string(log.id)+*asked.Topic+"................"))
			topic.Partitions = []kmsg.MetadataResponseTopicPartition{{Leader: 1, LeaderEpoch: log.epoch, Replicas: []int32{1}, ISR: []int32{1}}}
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// fetch returns two batches at most, so that a copy takes several fetches.
func (l *fakeLog) fetch(asked kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
	reply := kmsg.NewFetchResponseTopicPartition()
	reply.HighWatermark, reply.LogStartOffset = l.end, l.start
	switch {
	case asked.CurrentLeaderEpoch != l.epoch:
		reply.ErrorCode = kerr.FencedLeaderEpoch.Code
	case asked.FetchOffset < l.start || asked.FetchOffset > l.end:
		reply.ErrorCode = kerr.OffsetOutOfRange.Code
	default:
		sent := 0
		for _, b := range l.batches {
			if b.LastOffset() >= asked.FetchOffset && sent < 2 {
				reply.RecordBatches, sent = append(reply.RecordBatches, b...), sent+1
			}
		}
	}
	return reply
}
