package broker

import "github.com/weirmq/weir/security/acl"

func (n *Node) topicAPIs() []api {
	return []api{
		serve(2, 7, n.createTopics, onEach(acl.Create, acl.Topic)),
		serve(1, 6, n.deleteTopics, onEach(acl.Delete, acl.Topic)),
	}
}

func (n *Node) configAPIs() []api {
	return []api{
		serve(1, 4, n.describeConfigs, onEach(acl.DescribeConfigs, acl.Topic), onEach(acl.DescribeConfigs, theCluster)),
		serve(0, 2, n.alterConfigs, onEach(acl.AlterConfigs, acl.Topic), onEach(acl.AlterConfigs, theCluster)),
		serve(0, 1, n.incrementalAlterConfigs, onEach(acl.AlterConfigs, acl.Topic), onEach(acl.AlterConfigs, theCluster)),
		serve(0, 1, n.listConfigResources, onCluster(acl.DescribeConfigs)),
	}
}
