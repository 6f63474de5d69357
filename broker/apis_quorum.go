package broker

import "github.com/weirmq/weir/security/acl"

func (n *Node) quorumAPIs() []api {
	return []api{
		serve(0, 2, n.describeQuorum, onCluster(acl.Describe)),
		serve(0, 1, n.addRaftVoter, onCluster(acl.Alter)),
		serve(0, 0, n.removeRaftVoter, onCluster(acl.Alter)),
		serve(0, 0, n.unregisterController, onCluster(acl.Alter)),
	}
}
