package broker

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

// describeProducers answers from any replica, so that an operator can compare them (KIP-664).
func (n *Node) describeProducers(c *call, req *kmsg.DescribeProducersRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeProducersResponse)
	finder := n.findTopics(c.ctx)
	// Naming a partition over and over must not multiply the reply.
	described := map[*replication.Partition]bool{}
	for _, topic := range req.Topics {
		answer := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		badName := controller.ValidateTopicName(topic.Topic)
		for _, index := range topic.Partitions {
			p, err := finder.permittedReplica(c, acl.Read, topic.Topic, index)
			err = cmp.Or(badName, err)
			result := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
			if err == nil {
				if described[p] {
					continue
				}
				described[p], result.ActiveProducers = true, activeProducers(p)
			}
			answer.Partitions = append(answer.Partitions, result)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func activeProducers(p *replication.Partition) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, producer := range p.Log().Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: producer.ID, ProducerEpoch: int32(producer.Epoch), LastSequence: producer.LastSequence,
			LastTimestamp: producer.LastTimestamp, CoordinatorEpoch: producer.CoordinatorEpoch, CurrentTxnStartOffset: producer.TxnFirstOffset,
		})
	}
	return active
}
