package broker

func (n *Node) quorumAPIs() []api {
	return []api{
		serve(0, 2, n.describeQuorum),
		serve(0, 1, n.addRaftVoter),
		serve(0, 0, n.removeRaftVoter),
		serve(0, 0, n.unregisterController),
	}
}
