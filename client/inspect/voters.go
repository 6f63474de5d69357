package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
)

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
