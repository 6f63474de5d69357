package wire

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func apiVersionsRequest() *kmsg.ApiVersionsRequest {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "compat", "1"
	return request
}

func advertised(t *testing.T, addr string) map[kmsg.Key]kmsg.ApiVersionsResponseApiKey {
	t.Helper()
	reply := h.Do(t, h.Connect(t, addr), 3, apiVersionsRequest())
	h.RequireCode(t, nil, reply.ErrorCode)
	ranges := map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range reply.ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = api
	}
	return ranges
}

// KIP-511.
func TestTooNewApiVersionsGetsOurRangeAndMayRetry(t *testing.T) {
	addr := shared(t).Addrs()[0]
	conn := h.Connect(t, addr)
	request := apiVersionsRequest()
	request.Version = 99
	id, err := conn.Send(request)
	require.NoError(t, err)
	reply, err := conn.Receive(&kmsg.ApiVersionsRequest{Version: 0}, id)
	require.NoError(t, err)
	refusal := reply.(*kmsg.ApiVersionsResponse)
	h.RequireCode(t, kerr.UnsupportedVersion, refusal.ErrorCode)
	ours := advertised(t, addr)[kmsg.ApiVersions]
	require.Contains(t, refusal.ApiKeys, ours)
	h.RequireCode(t, nil, h.Do(t, conn, ours.MaxVersion, apiVersionsRequest()).ErrorCode)
}

func TestApiVersionsHeaderNeverHasTaggedFields(t *testing.T) {
	addr := shared(t).Addrs()[0]
	for version := range advertised(t, addr)[kmsg.ApiVersions].MaxVersion + 1 {
		conn, request := h.Connect(t, addr), apiVersionsRequest()
		request.Version = version
		id, err := conn.Send(request)
		require.NoError(t, err)
		frame, err := conn.ReadFrame()
		require.NoError(t, err)
		require.EqualValues(t, id, binary.BigEndian.Uint32(frame))
		body := kmsg.ApiVersionsResponse{Version: version}
		require.NoError(t, body.ReadFrom(frame[4:]))
		require.NotEmpty(t, body.ApiKeys, "v%d", version)
		require.Len(t, body.AppendTo(nil), len(frame)-4, "v%d", version)
	}
}

// librdkafka before 2.11.1 turns a feature off unless one exact version is in the range.
func TestAdvertisesTheVersionsOldLibrdkafkaProbesFor(t *testing.T) {
	ranges := advertised(t, shared(t).Addrs()[0])
	for key, versions := range map[kmsg.Key][]int16{
		kmsg.Produce: {0, 3, 7}, kmsg.Fetch: {4, 10}, kmsg.FindCoordinator: {0}, kmsg.InitProducerID: {0},
		kmsg.ListOffsets: {1}, kmsg.JoinGroup: {0}, kmsg.ApiVersions: {0},
	} {
		require.Contains(t, ranges, key)
		for _, version := range versions {
			require.LessOrEqual(t, ranges[key].MinVersion, version, key.Name())
			require.GreaterOrEqual(t, ranges[key].MaxVersion, version, key.Name())
		}
	}
}

// Clients guess a release from single entries, and apply one broker's list to the others.
func TestEveryBrokerAdvertisesOneKafkaRelease(t *testing.T) {
	t.Parallel()
	c := h.Shared(t, 3)
	first := advertised(t, c.Addrs()[0])
	for _, broker := range c.Metadata(t).Brokers {
		require.Equal(t, first, advertised(t, fmt.Sprintf("%s:%d", broker.Host, broker.Port)))
	}
	release := kversion.FromString("4.4")
	require.NotNil(t, release)
	for key, api := range first {
		newest, known := release.LookupMaxKeyVersion(int16(key))
		require.True(t, known, key.Name())
		require.Equal(t, newest, api.MaxVersion, key.Name())
	}
}

func TestMetadataAlwaysCarriesRealTopicIDs(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	require.NotZero(t, tp.id)
	for version := int16(10); version <= 13; version++ {
		reply := h.Do(t, tp.conn, version, metadataRequest(tp.name))
		require.Equal(t, tp.id, reply.Topics[0].TopicID, "v%d", version)
	}
	byID := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: tp.id}}}
	require.Equal(t, tp.name, *h.Do(t, tp.conn, 12, byID).Topics[0].Topic)
	byID.Topics[0].TopicID[15]++
	h.RequireCode(t, kerr.UnknownTopicID, h.Do(t, tp.conn, 12, byID).Topics[0].ErrorCode)
}

// Produce is advertised from v0 only for the sake of old librdkafka.
const oldestProduce = 3

// versionChecks uses each API for its ordinary purpose at a given version.
var versionChecks = map[kmsg.Key]func(t *testing.T, c *h.Cluster, version int16){
	kmsg.Produce: func(t *testing.T, c *h.Cluster, version int16) {
		tp := newTopic(t, c, 1)
		if version < oldestProduce {
			requireClosedAfter(t, tp.conn, version, tp.produceRequest(0, h.Values("a").Bytes()))
			return
		}
		tp.append(0, h.Values("a"))
		reply := h.Do(t, tp.conn, version, tp.produceRequest(0, h.Values("b").Bytes())).Topics[0].Partitions[0]
		h.RequireCode(t, nil, reply.ErrorCode)
		require.EqualValues(t, 1, reply.BaseOffset)
		require.EqualValues(t, -1, reply.LogAppendTime)
		require.Equal(t, []string{"a", "b"}, values(t, tp.fetch(0).RecordBatches))
	},
	kmsg.Fetch: func(t *testing.T, c *h.Cluster, version int16) {
		tp := newTopic(t, c, 1)
		tp.append(0, h.Values("a", "b"))
		reply := h.Do(t, tp.conn, version, tp.fetchRequest(0)).Topics[0].Partitions[0]
		require.Equal(t, []string{"a", "b"}, values(t, reply.RecordBatches))
		require.Equal(t, []int64{2, 2}, []int64{reply.HighWatermark, reply.LastStableOffset})
	},
	kmsg.ListOffsets: func(t *testing.T, c *h.Cluster, version int16) {
		tp := newTopic(t, c, 1)
		tp.append(0, h.Values("a", "b"))
		require.EqualValues(t, 2, h.Do(t, tp.conn, version, tp.listOffsetsRequest(0, latest)).Topics[0].Partitions[0].Offset)
	},
	kmsg.Metadata: func(t *testing.T, c *h.Cluster, version int16) {
		tp := newTopic(t, c, 2)
		request := metadataRequest(tp.name)
		request.AllowAutoTopicCreation = version < 4
		reply := h.Do(t, tp.conn, version, request)
		require.NotEmpty(t, reply.Brokers)
		require.Len(t, reply.Topics[0].Partitions, 2)
		partition := reply.Topics[0].Partitions[0]
		require.Equal(t, []int32{partition.Leader}, partition.ISR)
	},
	kmsg.OffsetForLeaderEpoch: func(t *testing.T, c *h.Cluster, version int16) {
		tp := newTopic(t, c, 1)
		tp.append(0, h.Values("a", "b"))
		require.EqualValues(t, 2, tp.endOfEpoch(version, tp.batchesFrom(0)[0].PartitionLeaderEpoch).EndOffset)
	},
	kmsg.InitProducerID: func(t *testing.T, c *h.Cluster, version int16) {
		require.NotEqual(t, newProducerID(t, c, version), newProducerID(t, c, version))
	},
	kmsg.DescribeCluster: func(t *testing.T, c *h.Cluster, version int16) {
		reply := h.Do(t, h.Connect(t, c.Addrs()[0]), version, kmsg.NewPtrDescribeClusterRequest())
		metadata := c.Metadata(t)
		require.Equal(t, *metadata.ClusterID, reply.ClusterID)
		require.Len(t, reply.Brokers, len(metadata.Brokers))
	},
	kmsg.CreateTopics: func(t *testing.T, c *h.Cluster, version int16) {
		name := h.Name(t)
		h.RequireCode(t, nil, createTopics(t, c, version, h.NewTopic(name, 2, 1))[name].ErrorCode)
		c.Leader(t, name, 1)
	},
	kmsg.DeleteTopics: func(t *testing.T, c *h.Cluster, version int16) { newTopic(t, c, 1).delete(version) },
	kmsg.DescribeConfigs: func(t *testing.T, c *h.Cluster, version int16) {
		tp := newTopic(t, c, 1, "retention.ms=123456789")
		require.Equal(t, "123456789", *tp.configs(version, nil)["retention.ms"].Value)
	},
	kmsg.FindCoordinator: func(t *testing.T, c *h.Cluster, version int16) {
		name := h.Name(t)
		id, addr := c.Coordinator(t, name)
		reply := h.Do(t, h.Connect(t, addr), version, &kmsg.FindCoordinatorRequest{CoordinatorKey: name, CoordinatorKeys: []string{name}})
		if version >= 4 {
			reply.NodeID, reply.Host, reply.Port = reply.Coordinators[0].NodeID, reply.Coordinators[0].Host, reply.Coordinators[0].Port
		}
		require.Equal(t, id, reply.NodeID)
		require.Equal(t, addr, fmt.Sprintf("%s:%d", reply.Host, reply.Port))
	},
	kmsg.JoinGroup:      groupLifeWith(kmsg.JoinGroup),
	kmsg.SyncGroup:      groupLifeWith(kmsg.SyncGroup),
	kmsg.Heartbeat:      groupLifeWith(kmsg.Heartbeat),
	kmsg.LeaveGroup:     groupLifeWith(kmsg.LeaveGroup),
	kmsg.OffsetCommit:   groupLifeWith(kmsg.OffsetCommit),
	kmsg.OffsetFetch:    groupLifeWith(kmsg.OffsetFetch),
	kmsg.DescribeGroups: groupLifeWith(kmsg.DescribeGroups),
	kmsg.ListGroups:     groupLifeWith(kmsg.ListGroups),
	kmsg.ApiVersions: func(t *testing.T, c *h.Cluster, version int16) {
		require.NotEmpty(t, h.Do(t, h.Connect(t, c.Addrs()[0]), version, apiVersionsRequest()).ApiKeys)
	},
}

// groupLifeWith takes a member from joining to leaving, with one API at the version under test.
func groupLifeWith(key kmsg.Key) func(*testing.T, *h.Cluster, int16) {
	return func(t *testing.T, c *h.Cluster, version int16) {
		tp, g := newTopic(t, c, 1), newGroup(t, c)
		g.versions[key] = version
		m := g.stableMember()
		h.RequireCode(t, nil, m.heartbeat())
		h.RequireCode(t, nil, m.commit(tp, 7))
		require.EqualValues(t, 7, g.committed(tp))
		described := g.describe()
		require.Equal(t, "Stable", described.State)
		require.Equal(t, assignmentOf(m), described.Members[0].MemberAssignment)
		require.True(t, g.listed())
		m.leave()
		require.Equal(t, "Empty", g.describe().State)
	}
}

// The closing table of make compat is built from the names of these subtests.
func TestEveryVersion(t *testing.T) {
	c := shared(t)
	ranges := advertised(t, c.Addrs()[0])
	for key, check := range versionChecks {
		require.Contains(t, ranges, key)
		for version := ranges[key].MinVersion; version <= ranges[key].MaxVersion; version++ {
			t.Run(fmt.Sprintf("%s/v%d", key.Name(), version), func(t *testing.T) {
				t.Parallel()
				check(t, c, version)
			})
		}
	}
}

// Older kafka-go sends these whatever the broker advertises.
func TestVersionsThatOldClientsHardCodeAreServed(t *testing.T) {
	ranges := advertised(t, shared(t).Addrs()[0])
	for key, version := range map[kmsg.Key]int16{
		kmsg.Metadata: 0, kmsg.FindCoordinator: 0, kmsg.JoinGroup: 1, kmsg.OffsetCommit: 2, kmsg.OffsetFetch: 1,
		kmsg.ListGroups: 0, kmsg.DescribeGroups: 0,
	} {
		require.LessOrEqual(t, ranges[key].MinVersion, version, key.Name())
	}
}
