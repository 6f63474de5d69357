package broker

// LiveBrokers counts the brokers that this node would give partitions and clients to.
func (n *Node) LiveBrokers() (count int) {
	for _, broker := range n.cluster.Image().Brokers {
		if broker.Active() {
			count++
		}
	}
	return count
}
