package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
)

// Cluster is the brokers, and what is wrong with the partitions that the caller may see.
type Cluster struct {
	ID         string    `json:"id"`
	Controller int32     `json:"controller"` // the broker that takes admin requests; Kafka names any
	Brokers    []Broker  `json:"brokers"`
	Topics     int       `json:"topics"`
	Partitions int       `json:"partitions"`
	Problems   []Problem `json:"problems"`
}

// Broker is a registered broker, or one that holds replicas.
type Broker struct {
	ID       int32  `json:"id"`
	Host     string `json:"host"` // empty if the cluster has forgotten it
	Port     int32  `json:"port"`
	Rack     string `json:"rack"`
	Up       bool   `json:"up"`
	Leaders  int    `json:"leaders"`
	Replicas int    `json:"replicas"`
}

// Address returns host:port, or nothing if it is unknown.
func (b Broker) Address() string {
	if b.Host == "" {
		return ""
	}
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// DescribeCluster examines the brokers and the named topics, or all if none is named.
func DescribeCluster(ctx context.Context, cl *kgo.Client, topics ...string) (Cluster, error) {
	if len(topics) == 0 {
		topics = nil
	}
	meta, err := metadata(ctx, cl, topics)
	if err != nil {
		return Cluster{}, err
	}
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = true
	registered, err := req.RequestWith(ctx, cl)
	if err == nil {
		err = client.Refusal(registered.ErrorCode, registered.ErrorMessage)
	}
	if err != nil {
		return Cluster{}, err
	}
	brokers := map[int32]*Broker{}
	for _, b := range registered.Brokers {
		brokers[b.NodeID] = &Broker{ID: b.NodeID, Host: b.Host, Port: b.Port, Rack: *cmp.Or(b.Rack, new("")), Up: !b.IsFenced}
	}
	c := Cluster{ID: registered.ClusterID, Controller: meta.ControllerID, Topics: len(meta.Topics)}
	for _, t := range meta.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil && topics != nil {
			return Cluster{}, client.TopicError(*t.Topic, err)
		}
		c.Partitions += len(t.Partitions)
		countReplicas(brokers, t)
	}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		c.Brokers = append(c.Brokers, *brokers[id])
	}
	c.Problems, err = findProblems(ctx, cl, meta.Topics, brokers)
	return c, err
}

func countReplicas(brokers map[int32]*Broker, t kmsg.MetadataResponseTopic) {
	for _, p := range t.Partitions {
		for _, id := range p.Replicas {
			if brokers[id] == nil {
				brokers[id] = &Broker{ID: id}
			}
			if brokers[id].Replicas++; id == p.Leader {
				brokers[id].Leaders++
			}
		}
	}
}

// Voter is a member of the quorum that keeps the metadata.
type Voter struct {
	ID      int32  `json:"id"`
	State   string `json:"state"` // leader, follower, learner or down; through a controller also no-quorum
	Member  string `json:"member,omitempty"`
	Applied int64  `json:"applied"`
	Address string `json:"address"`
}

// Voters returns the metadata quorum. None of them leads if it has lost its majority.
func Voters(ctx context.Context, cl *kgo.Client) ([]Voter, error) {
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	addresses := map[int32]string{}
	for _, node := range resp.Nodes {
		for _, l := range node.Listeners {
			addresses[node.NodeID] = Broker{Host: l.Host, Port: int32(l.Port)}.Address()
		}
	}
	voters, err := []Voter{}, client.Refusal(resp.ErrorCode, resp.ErrorMessage)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			err = cmp.Or(err, client.Refusal(p.ErrorCode, p.ErrorMessage))
			for _, v := range p.CurrentVoters {
				state := "follower"
				if v.ReplicaID == p.LeaderID {
					state = "leader"
				} else if v.LogEndOffset < 0 {
					state = "down"
				}
				voters = append(voters, Voter{ID: v.ReplicaID, State: state, Applied: v.LogEndOffset, Address: addresses[v.ReplicaID]})
			}
		}
	}
	slices.SortFunc(voters, func(a, b Voter) int { return cmp.Compare(a.ID, b.ID) })
	return voters, err
}

// Health lists what is wrong with a cluster.
type Health struct {
	Failures []string // something cannot be read, written or changed
	Warnings []string // everything works, with less to spare than it should have
}

// CheckHealth judges the brokers, the partitions and, if the caller may see it, the metadata quorum.
func CheckHealth(ctx context.Context, cl *kgo.Client) (h Health, err error) {
	c, err := DescribeCluster(ctx, cl)
	if err != nil {
		return h, err
	}
	voters, err := Voters(ctx, cl)
	if err != nil && !client.Denied(err) {
		return h, fmt.Errorf("the metadata quorum did not answer: %w", err)
	}
	if err == nil && !slices.ContainsFunc(voters, func(v Voter) bool { return v.State == "leader" }) {
		h.Failures = append(h.Failures, "the metadata quorum has no leader")
	}
	for _, v := range voters {
		if v.State == "down" {
			h.Warnings = append(h.Warnings, fmt.Sprintf("voter %d is down", v.ID))
		}
	}
	for _, b := range c.Brokers {
		if !b.Up {
			h.Warnings = append(h.Warnings, fmt.Sprintf("broker %d is down", b.ID))
		}
	}
	h.Failures = c.tally(c.tally(h.Failures, Offline), BelowMinISR)
	h.Warnings = c.tally(h.Warnings, UnderReplicated)
	return h, nil
}

func (c Cluster) tally(lines []string, state string) []string {
	matching := slices.DeleteFunc(slices.Clone(c.Problems), func(p Problem) bool { return p.State != state })
	if len(matching) == 0 {
		return lines
	}
	return append(lines, fmt.Sprintf("%s partitions: %d, such as %s-%d", state, len(matching), matching[0].Topic, matching[0].Partition))
}
