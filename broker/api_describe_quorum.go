package broker

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster"
)

// metadataTopic is the name under which Kafka's tools ask about the quorum.
const metadataTopic = "__cluster_metadata"

type quorumReplica = kmsg.DescribeQuorumResponseTopicPartitionReplicaState

// describeQuorum reports the embedded etcd's members as the voters, and other brokers as observers.
// v1 adds timestamps, v2 directory IDs and addresses (KIP-853).
//
// A lost quorum shows as leader -1 and not as an error, which would blank some consoles' whole view.
func (n *Node) describeQuorum(c *call, req *kmsg.DescribeQuorumRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	resp.Version = req.Version
	var described *kmsg.DescribeQuorumResponseTopicPartition
	for _, topic := range req.Topics {
		out := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			if topic.Topic != metadataTopic || p.Partition != 0 || len(req.Topics) > 1 || len(topic.Partitions) > 1 {
				out.Partitions = append(out.Partitions, kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code})
				continue
			}
			described, resp.Nodes = n.quorumPartition(c.ctx)
			out.Partitions = append(out.Partitions, *described)
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (n *Node) quorumPartition(ctx context.Context) (*kmsg.DescribeQuorumResponseTopicPartition, []kmsg.DescribeQuorumResponseNode) {
	image := n.cluster.Image()
	p := &kmsg.DescribeQuorumResponseTopicPartition{LeaderID: image.Controller, HighWatermark: image.Revision}
	var nodes []kmsg.DescribeQuorumResponseNode
	if quorum := n.cluster.Quorum(); quorum.External() {
		// Tools expect the leader among the voters, and etcd's own members are not nodes.
		p.CurrentVoters = []quorumReplica{replicaAt(image.Controller, image.Revision, true)}
	} else {
		state, err := quorum.Describe(ctx)
		if err != nil {
			n.log.Debug("cannot describe the quorum", zap.Error(err))
		}
		p.LeaderID, p.LeaderEpoch, p.HighWatermark = state.Leader, int32(state.Term), 0
		for _, v := range state.Voters {
			replica := replicaAt(v.NodeID, int64(v.Applied), v.Up)
			replica.ReplicaDirectoryID = voterDirectoryID(v)
			p.HighWatermark = max(p.HighWatermark, replica.LogEndOffset)
			if v.Learner {
				p.Observers = append(p.Observers, replica)
			} else {
				p.CurrentVoters = append(p.CurrentVoters, replica)
				nodes = append(nodes, quorumNode(v))
			}
		}
	}
	members := slices.Concat(p.CurrentVoters, p.Observers)
	for _, id := range image.BrokerIDs() {
		if !slices.ContainsFunc(members, func(r quorumReplica) bool { return r.ReplicaID == id }) {
			p.Observers = append(p.Observers, replicaAt(id, -1, false)) // a broker follows keys, not the raft log
		}
	}
	return p, nodes
}

func replicaAt(id int32, offset int64, up bool) quorumReplica {
	if !up {
		return quorumReplica{ReplicaID: id, LogEndOffset: -1, LastFetchTimestamp: -1, LastCaughtUpTimestamp: -1}
	}
	now := time.Now().UnixMilli()
	return quorumReplica{ReplicaID: id, LogEndOffset: offset, LastFetchTimestamp: now, LastCaughtUpTimestamp: now}
}

// voterDirectoryID holds the raft ID, which like Kafka's directory ID changes when a disk is replaced.
func voterDirectoryID(v cluster.Voter) [16]byte {
	return [16]byte(binary.BigEndian.AppendUint64([]byte("weiretcd"), v.ID))
}

func quorumNode(v cluster.Voter) kmsg.DescribeQuorumResponseNode {
	node := kmsg.DescribeQuorumResponseNode{NodeID: v.NodeID}
	host, portText, splitErr := net.SplitHostPort(v.Address)
	if port, err := strconv.ParseUint(portText, 10, 16); splitErr == nil && err == nil { // a lone node has no address
		node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: "CONTROLLER", Host: host, Port: uint16(port)}}
	}
	return node
}
