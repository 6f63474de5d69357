package broker

import "github.com/weirmq/weir/cluster/metadata"

// LiveBrokers counts the brokers that this node would give partitions and clients to.
func (n *Node) LiveBrokers() int { return countActive(n.cluster.Image()) }

func countActive(image *metadata.Image) (count int) {
	for _, broker := range image.Brokers {
		if broker.Active() {
			count++
		}
	}
	return count
}
