package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// guards has a row for every advertised API.
var guards = map[kmsg.Key]guard{
	kmsg.Produce:       {"write_topic", func(r *run) kmsg.Request { return produce(r.topic("t", 1), 0, records(1)) }},
	kmsg.Fetch:         {"read_topic", func(r *run) kmsg.Request { return fetch(r.filledTopic(), 0, 0) }},
	kmsg.ListOffsets:   {"describe_topic", func(r *run) kmsg.Request { return listOffsets(r.filledTopic(), -1, 0) }},
	kmsg.DeleteRecords: {"delete_topic", func(r *run) kmsg.Request { return deleteRecords(r.filledTopic(), 0, 1) }},
	kmsg.OffsetForLeaderEpoch: {"describe_topic", func(r *run) kmsg.Request {
		return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: r.filledTopic().name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
		}}}
	}},

	kmsg.Metadata:                {"describe_topic", func(r *run) kmsg.Request { return withOperations(metadata(r.topic("t", 1).name)) }},
	kmsg.DescribeTopicPartitions: {"describe_topic", func(r *run) kmsg.Request { return describePartitionsOf(r.topic("t", 1).name) }},
	kmsg.CreateTopics:            {"create_topic", func(r *run) kmsg.Request { return createTopics(newTopic(r.name("t"), 1)) }},
	kmsg.DeleteTopics:            {"delete_topic", func(r *run) kmsg.Request { return deleteTopics(r.topic("t", 1).name) }},
	kmsg.CreatePartitions:        {"alter_topic", func(r *run) kmsg.Request { return createPartitions(r.topic("t", 1).name, 2) }},

	kmsg.DescribeConfigs: {"describeconfigs_topic describeconfigs_group describeconfigs_cluster", func(r *run) kmsg.Request {
		req := describeConfigs(kmsg.ConfigResourceTypeTopic, r.topic("t", 1).name, "retention.bytes")
		req.Resources = append(req.Resources, describeConfigs(kmsg.ConfigResourceTypeGroupConfig, r.name("g"), "consumer.session.timeout.ms").Resources[0],
			describeConfigs(kmsg.ConfigResourceTypeBroker, "1", "max.connections").Resources[0])
		return req
	}},
	kmsg.AlterConfigs: {"alterconfigs_topic alterconfigs_group alterconfigs_cluster", func(r *run) kmsg.Request {
		return &kmsg.AlterConfigsRequest{ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: r.topic("t", 1).name},
			{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: r.name("g")},
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}}
	}},
	kmsg.IncrementalAlterConfigs: {"alterconfigs_topic alterconfigs_group alterconfigs_cluster", func(r *run) kmsg.Request {
		req := alterIncrementally(kmsg.ConfigResourceTypeTopic, r.topic("t", 1).name, set("retention.bytes", "1"))
		req.Resources = append(req.Resources, alterIncrementally(kmsg.ConfigResourceTypeGroupConfig, r.name("g")).Resources[0],
			alterIncrementally(kmsg.ConfigResourceTypeBroker, "").Resources[0], alterIncrementally(kmsg.ConfigResourceTypeBrokerLogger, "1").Resources[0])
		return req
	}},
	kmsg.ListConfigResources: {"describeconfigs_cluster", func(r *run) kmsg.Request {
		r.topic("t", 1)
		return &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeTopic)}}
	}},

	kmsg.FindCoordinator: {"describe_group", func(r *run) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorKey: r.name("g"), CoordinatorKeys: []string{r.name("g")}}
	}},
	kmsg.JoinGroup:  {"read_group", func(r *run) kmsg.Request { return r.outsider("g").join() }},
	kmsg.SyncGroup:  {"read_group", func(r *run) kmsg.Request { return r.stableGroup("g", nil, topic{}).sync() }},
	kmsg.Heartbeat:  {"read_group", func(r *run) kmsg.Request { return r.stableGroup("g", nil, topic{}).heartbeat() }},
	kmsg.LeaveGroup: {"read_group", func(r *run) kmsg.Request { return r.stableGroup("g", nil, topic{}).leave() }},
	kmsg.DescribeGroups: {"describe_group", func(r *run) kmsg.Request {
		return &kmsg.DescribeGroupsRequest{Groups: []string{r.stableGroup("g", nil, topic{}).group}, IncludeAuthorizedOperations: true}
	}},
	kmsg.ListGroups: {"describe_group", func(r *run) kmsg.Request {
		r.stableGroup("g", nil, topic{})
		return &kmsg.ListGroupsRequest{}
	}},
	kmsg.DeleteGroups: {"delete_group", func(r *run) kmsg.Request {
		return &kmsg.DeleteGroupsRequest{Groups: []string{r.groupWithOffset(r.topic("t", 1))}}
	}},
	kmsg.ConsumerGroupHeartbeat: {"read_group describe_topic", func(r *run) kmsg.Request {
		return member{group: r.name("g"), id: "a", topic: r.topic("t", 1).name}.enter()
	}},
	kmsg.ConsumerGroupDescribe: {"describe_group describe_topic", func(r *run) kmsg.Request {
		return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{r.consumerGroup("g", r.topic("t", 1)).group}, IncludeAuthorizedOperations: true}
	}},
	kmsg.OffsetCommit: {"read_group read_topic", func(r *run) kmsg.Request { return r.outsider("g").commit(r.topic("t", 1), 0, 1) }},
	kmsg.OffsetFetch: {"describe_group describe_topic", func(r *run) kmsg.Request {
		t := r.topic("t", 1)
		return offsetFetch(r.groupWithOffset(t), t)
	}},
	kmsg.OffsetDelete: {"delete_group read_topic", func(r *run) kmsg.Request {
		t := r.topic("t", 1)
		return offsetDelete(r.groupWithOffset(t), t, 0)
	}},

	kmsg.ShareGroupHeartbeat: {"read_group describe_topic", func(r *run) kmsg.Request {
		t := r.topic("t", 1)
		return member{group: r.shareGroup("g", t, 1), id: "a", topic: t.name}.shareEnter()
	}},
	kmsg.ShareGroupDescribe: {"describe_group describe_topic", func(r *run) kmsg.Request {
		return &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{r.shareMember("g", r.topic("t", 1), 1).group}, IncludeAuthorizedOperations: true}
	}},
	kmsg.ShareFetch: {"read_group read_topic", func(r *run) kmsg.Request {
		a, _ := r.queue("t", []int{1})
		return a.fetchRequest(nil)
	}},
	// Its right to a topic takes a session to show; see shareSessionsScript.
	kmsg.ShareAcknowledge: {"read_group", func(r *run) kmsg.Request {
		return (&sharer{group: r.name("g"), member: "a", epoch: 1}).acknowledgeRequest(nil)
	}},
	kmsg.DescribeShareGroupOffsets: {"describe_group describe_topic", func(r *run) kmsg.Request {
		t := r.topic("t", 1)
		return shareOffsetsOf(r.shareGroup("g", t, 1), t, 0)
	}},
	kmsg.AlterShareGroupOffsets: {"read_group read_topic", func(r *run) kmsg.Request {
		t := r.topic("t", 1)
		return alterShareOffsets(r.shareGroup("g", t, 1), t, 0, 0)
	}},
	kmsg.DeleteShareGroupOffsets: {"delete_group read_topic", func(r *run) kmsg.Request {
		t := r.topic("t", 1)
		return deleteShareOffsets(r.shareGroup("g", t, 1), t)
	}},

	kmsg.InitProducerID:     {"write_transactionalid", func(r *run) kmsg.Request { return initProducerID(new(r.name("p")), noProducer) }},
	kmsg.AddPartitionsToTxn: {"write_transactionalid write_topic", func(r *run) kmsg.Request { return r.transactionalProducer("p").add(r.topic("t", 1), 0) }},
	kmsg.AddOffsetsToTxn:    {"write_transactionalid read_group", func(r *run) kmsg.Request { return r.transactionalProducer("p").addOffsets(r.name("g")) }},
	kmsg.EndTxn: {"write_transactionalid", func(r *run) kmsg.Request {
		p := r.openTransaction(r.topic("t", 1))
		return &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch}
	}},
	kmsg.TxnOffsetCommit: {"write_transactionalid read_group read_topic", func(r *run) kmsg.Request {
		p := r.transactionalProducer("p")
		ask(r, "add", p.addOffsets(r.name("g")))
		return p.commitOffset(r.outsider("g"), r.topic("t", 1), 0, 1)
	}},
	kmsg.WriteTxnMarkers: {"clusteraction_cluster", func(r *run) kmsg.Request {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: strangerID, Committed: true, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: r.topic("t", 1).name, Partitions: []int32{0}}},
		}}}
	}},
	kmsg.DescribeProducers:    {"read_topic", func(r *run) kmsg.Request { return describeProducers(r.topic("t", 1), 0) }},
	kmsg.DescribeTransactions: {"describe_transactionalid", func(r *run) kmsg.Request { return describeTransactions(r.openTransaction(r.topic("t", 1)).name) }},
	kmsg.ListTransactions: {"describe_transactionalid", func(r *run) kmsg.Request {
		r.transactionalProducer("p")
		return &kmsg.ListTransactionsRequest{DurationFilterMillis: -1}
	}},

	kmsg.ElectLeaders: {"alter_cluster", func(r *run) kmsg.Request {
		return &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: r.topic("t", 1).name, Partitions: []int32{0}}}}
	}},
	kmsg.AlterPartitionAssignments: {"alter_cluster", func(r *run) kmsg.Request { return reassign(r.topic("t", 1), 0, everyNode()) }},
	kmsg.ListPartitionReassignments: {"describe_cluster", func(r *run) kmsg.Request {
		return &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: r.name("t"), Partitions: []int32{0}}}}
	}},
	kmsg.DescribeLogDirs: {"describe_cluster", func(r *run) kmsg.Request {
		return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: r.name("t"), Partitions: []int32{0}}}}
	}},
	kmsg.AlterReplicaLogDirs: {"alter_cluster", func(r *run) kmsg.Request {
		return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
			Dir: "/unknown", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: r.topic("t", 1).name, Partitions: []int32{0}}},
		}}}
	}},

	kmsg.ApiVersions:     {"", always(&kmsg.ApiVersionsRequest{ClientSoftwareName: "compat", ClientSoftwareVersion: "1.0", NodeID: -1})},
	kmsg.DescribeCluster: {"", always(&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})},
	kmsg.UpdateFeatures: {"alter_cluster", always(&kmsg.UpdateFeaturesRequest{
		TimeoutMillis: timeoutMillis, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "group.version", MaxVersionLevel: 1, UpgradeType: 1}},
	})},
	kmsg.DescribeQuorum: {"describe_cluster", always(&kmsg.DescribeQuorumRequest{
		Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "unknown", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}},
	})},
	kmsg.AddRaftVoter:         {"alter_cluster", always(&kmsg.AddRaftVoterRequest{ClusterID: new("other"), TimeoutMillis: timeoutMillis, VoterID: 9})},
	kmsg.RemoveRaftVoter:      {"alter_cluster", always(&kmsg.RemoveRaftVoterRequest{ClusterID: new("other"), VoterID: 9})},
	kmsg.UnregisterBroker:     {"alter_cluster", always(&kmsg.UnregisterBrokerRequest{BrokerID: 9})},
	kmsg.UnregisterController: {"alter_cluster", always(&kmsg.UnregisterControllerRequest{ControllerID: 9})},

	kmsg.DescribeACLs: {"describe_cluster", func(r *run) kmsg.Request {
		r.grant(allow("other", "read_topic", r.name("t")))
		return describeACLs(kmsg.ACLResourcePatternTypeLiteral, r.name("t"))
	}},
	kmsg.CreateACLs: {"alter_cluster", func(r *run) kmsg.Request { return createACLs(allow("other", "read_topic", r.name("t"))) }},
	kmsg.DeleteACLs: {"alter_cluster", func(r *run) kmsg.Request {
		r.grant(allow("other", "read_topic", r.name("t")))
		return deleteACLs(allow("other", "read_topic", r.name("t")))
	}},
	kmsg.DescribeClientQuotas: {"describeconfigs_cluster", func(r *run) kmsg.Request { return describeQuotas(true, exactly("user", r.name("u"))) }},
	kmsg.AlterClientQuotas: {"alterconfigs_cluster", func(r *run) kmsg.Request {
		return alterQuotas(quotaOf("user="+r.name("u"), quotaOp{Key: "producer_byte_rate", Value: 1}))
	}},

	kmsg.SASLHandshake:    {"", always(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})},
	kmsg.SASLAuthenticate: {"", always(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00may\x00" + password)})},
	kmsg.DescribeUserSCRAMCredentials: {"describe_cluster", func(r *run) kmsg.Request {
		return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: r.name("u")}}}
	}},
	kmsg.AlterUserSCRAMCredentials: {"alter_cluster", func(r *run) kmsg.Request {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: r.name("u"), Mechanism: 1}}}
	}},
}

// always copies the request for each script, since sending it sets its version.
func always[T any, R interface {
	*T
	kmsg.Request
}](req R) func(*run) kmsg.Request {
	return func(*run) kmsg.Request { return R(new(*req)) }
}

func (r *run) filledTopic() topic {
	t := r.topic("t", 1)
	ask(r, "fill", produce(t, 0, records(1, 2)))
	return t
}

func (r *run) groupWithOffset(t topic) string {
	ask(r, "commit", r.outsider("g").commit(t, 0, 1))
	return r.name("g")
}

func (r *run) openTransaction(t topic) producer {
	p := r.transactionalProducer("p")
	ask(r, "add", p.add(t, 0))
	return p
}

func withOperations(req *kmsg.MetadataRequest) *kmsg.MetadataRequest {
	req.IncludeTopicAuthorizedOperations, req.IncludeClusterAuthorizedOperations = true, true
	return req
}

func describePartitionsOf(names ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return req
}

func describeACLs(kind kmsg.ACLResourcePatternType, name string) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kind, ResourceName: &name,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}
