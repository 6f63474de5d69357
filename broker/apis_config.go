package broker

func (n *Node) topicAPIs() []api {
	return []api{
		serve(2, 7, n.createTopics),
		serve(1, 6, n.deleteTopics),
	}
}

func (n *Node) configAPIs() []api {
	return []api{
		serve(1, 4, n.describeConfigs),
		serve(0, 2, n.alterConfigs),
		serve(0, 1, n.incrementalAlterConfigs),
		serve(0, 1, n.listConfigResources),
	}
}
