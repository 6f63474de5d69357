package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// session is a client's side of a fetch session (KIP-227).
type session struct {
	*topic
	id, epoch int32
}

func (tp *topic) openSession(offsets ...int64) *session {
	tp.t.Helper()
	s := &session{topic: tp}
	reply := h.Do(tp.t, tp.conn, fetchVersion, s.next(tp.fetchRequest(offsets...)))
	require.NotZero(tp.t, reply.SessionID)
	s.id = reply.SessionID
	return s
}

func (s *session) next(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	s.epoch++
	return request
}

// changes makes the next incremental fetch and returns the partitions that it reports.
func (s *session) changes(request *kmsg.FetchRequest) map[int32]kmsg.FetchResponseTopicPartition {
	s.t.Helper()
	reply := h.Do(s.t, s.conn, fetchVersion, s.next(request))
	h.RequireCode(s.t, nil, reply.ErrorCode)
	require.Equal(s.t, s.id, reply.SessionID)
	partitions := map[int32]kmsg.FetchResponseTopicPartition{}
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			partitions[partition.Partition] = partition
		}
	}
	return partitions
}

// moving is a request that names one partition.
func (s *session) moving(partition int32, offset int64) *kmsg.FetchRequest {
	request := s.fetchRequest(0)
	request.Topics[0].Partitions[0] = fetchPartition(partition, offset)
	return request
}

func TestUnknownSessionAndWrongEpochAreRefused(t *testing.T) {
	s := newTopic(t, shared(t), 1).openSession(0)
	request := s.fetchRequest()
	request.SessionID, request.SessionEpoch = s.id, 7
	h.RequireCode(t, kerr.InvalidFetchSessionEpoch, h.Do(t, s.conn, fetchVersion, request).ErrorCode)
	request.SessionID, request.SessionEpoch = s.id^0x5555555, 1
	h.RequireCode(t, kerr.FetchSessionIDNotFound, h.Do(t, s.conn, fetchVersion, request).ErrorCode)
	require.Empty(t, s.changes(s.fetchRequest()))
}

func TestFullFetchClosesTheSessionAndReportsEveryPartition(t *testing.T) {
	tp := newTopic(t, shared(t), 2)
	tp.append(1, h.Values("a"))
	for _, epoch := range []int32{0, -1} {
		s := tp.openSession(0, 1)
		full := tp.fetchRequest(0, 1)
		full.SessionID, full.SessionEpoch = s.id, epoch
		reply := h.Do(t, tp.conn, fetchVersion, full)
		require.Equal(t, epoch == 0, reply.SessionID != 0)
		require.Len(t, reply.Topics[0].Partitions, 2)
		for _, p := range reply.Topics[0].Partitions {
			require.EqualValues(t, p.Partition, p.HighWatermark)
		}
		h.RequireCode(t, kerr.FetchSessionIDNotFound, h.Do(t, tp.conn, fetchVersion, s.next(tp.fetchRequest())).ErrorCode)
	}
}

func TestIncrementalFetchReportsExactlyWhatChanged(t *testing.T) {
	s := newTopic(t, shared(t), 3).openSession(0, 0)
	only := func(partition int32, request *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
		t.Helper()
		changes := s.changes(request)
		require.Len(t, changes, 1)
		require.Contains(t, changes, partition)
		return changes[partition]
	}
	require.Empty(t, s.changes(s.fetchRequest()))
	require.EqualValues(t, 0, only(2, s.moving(2, 0)).HighWatermark, "new to the session")

	s.append(0, h.Values("a"))
	require.Equal(t, []string{"a"}, values(t, only(0, s.fetchRequest()).RecordBatches))
	require.Equal(t, []string{"a"}, values(t, only(0, s.fetchRequest()).RecordBatches), "the client has not moved on")
	require.Empty(t, s.changes(s.moving(0, 1)))

	s.append(0, h.Values("b"))
	require.EqualValues(t, 2, only(0, s.moving(0, 2)).HighWatermark, "only the watermark moved")
	s.deleteBefore(1)
	require.EqualValues(t, 1, only(0, s.fetchRequest()).LogStartOffset, "only the log start moved")

	h.RequireCode(t, kerr.OffsetOutOfRange, only(1, s.moving(1, 99)).ErrorCode)
	h.RequireCode(t, kerr.OffsetOutOfRange, only(1, s.fetchRequest()).ErrorCode, "the error persists")
	forget := s.fetchRequest()
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: s.name, Partitions: []int32{1}}}
	require.Empty(t, s.changes(forget))
}

func TestIncrementalFetchOfNoTopicsStillWaits(t *testing.T) {
	s := newTopic(t, shared(t), 1).openSession(0)
	fetched := h.Begin(t, h.Connect(t, s.addr), fetchVersion, s.next(waitForever(s.fetchRequest(), 100)))
	s.append(0, h.Values("a"))
	s.append(0, h.Values("b"))
	require.Equal(t, []string{"a", "b"}, values(t, fetched().Topics[0].Partitions[0].RecordBatches))
}

func TestSmallFetchesStarveNoPartition(t *testing.T) {
	s := newTopic(t, shared(t), 3).openSession(0, 0, 0)
	for partition := range int32(3) {
		s.append(partition, h.Values("a"))
	}
	var served []int32
	for range 6 {
		request := s.fetchRequest()
		request.MaxBytes = 1
		for partition, p := range s.changes(request) {
			if len(values(t, p.RecordBatches)) > 0 {
				served = append(served, partition)
			}
		}
	}
	require.ElementsMatch(t, []int32{0, 0, 1, 1, 2, 2}, served)
}
