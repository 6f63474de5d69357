package inspect

import (
	"cmp"
	"context"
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
