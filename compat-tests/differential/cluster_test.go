package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersionsCase(r *run, version int16) {
	type request = kmsg.ApiVersionsRequest
	try := func(label string, change func(*request)) {
		ask(r, label, with(&request{ClientSoftwareName: "compat", ClientSoftwareVersion: "1.0", NodeID: -1}, change))
	}
	try("plain", func(*request) {})
	if version >= 3 {
		try("bad software name", func(q *request) { q.ClientSoftwareName = "a b" })
		try("no software version", func(q *request) { q.ClientSoftwareVersion = "" })
	}
	if version >= 5 {
		try("right node", func(q *request) { q.ClusterID, q.NodeID = &r.side.clusterID, 1 })
		try("wrong node", func(q *request) { q.ClusterID, q.NodeID = &r.side.clusterID, 9 })
		try("wrong cluster", func(q *request) { q.ClusterID, q.NodeID = new("other"), 1 })
		try("node alone", func(q *request) { q.NodeID = 1 })
		try("cluster alone", func(q *request) { q.ClusterID = &r.side.clusterID })
	}
}

func describeClusterCase(r *run, _ int16) {
	for _, endpoints := range []int8{0, 1, 2, 9} {
		ask(r, fmt.Sprint("endpoints ", endpoints), &kmsg.DescribeClusterRequest{EndpointType: endpoints})
	}
	ask(r, "with operations", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
}

func updateFeaturesCase(r *run, version int16) {
	type update = kmsg.UpdateFeaturesRequestFeatureUpdate
	const upgrade, downgrade, unsafeDowngrade = 1, 2, 3
	to := func(feature string, level int16, kind int8) update {
		return update{Feature: feature, MaxVersionLevel: level, UpgradeType: kind, AllowDowngrade: kind != upgrade}
	}
	try := func(label string, validateOnly bool, updates ...update) {
		ask(r, label, &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeoutMillis, ValidateOnly: validateOnly, FeatureUpdates: updates})
	}
	try("none", false)
	try("as they are", false, to("group.version", 1, upgrade), to("transaction.version", 2, downgrade), to("metadata.version", 33, upgrade))
	try("too high", false, to("group.version", 9, upgrade))
	try("negative", false, to("group.version", -1, downgrade))
	try("lower without leave", false, to("transaction.version", 1, upgrade))
	try("unknown", false, to("nonsense", 1, upgrade))
	try("unknown and off", false, to("nonsense", 0, downgrade))
	try("no name", false, to("", 1, upgrade))
	try("one of two fails", false, to("group.version", 1, upgrade), to("transaction.version", 9, upgrade))
	try("twice", false, to("group.version", 9, upgrade), to("group.version", 1, upgrade))
	try("old metadata", false, to("metadata.version", 7, downgrade))
	if version >= 1 {
		try("unknown kind", true, to("group.version", 1, 9))
		try("old metadata unsafely", true, to("metadata.version", 7, unsafeDowngrade))
		try("downgrade", true, to("transaction.version", 1, downgrade))
	}
}

func describeQuorumCase(r *run, _ int16) {
	describe := func(name string, partition int32) *kmsg.DescribeQuorumRequest {
		return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
			Topic: name, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: partition}},
		}}}
	}
	ask(r, "quorum", describe("__cluster_metadata", 0))
	ask(r, "unknown partition", describe("__cluster_metadata", 1))
	ask(r, "unknown topic", describe("unknown", 0))
	ask(r, "nothing", &kmsg.DescribeQuorumRequest{})
	ask(r, "twice", with(describe("__cluster_metadata", 0), func(q *kmsg.DescribeQuorumRequest) { q.Topics = append(q.Topics, q.Topics...) }))
}

// Changes of membership that succeed would break the shared clusters. The membership suite makes them.

func addRaftVoterCase(r *run, _ int16) {
	add := func(label string, clusterID *string, id int32) {
		ask(r, label, &kmsg.AddRaftVoterRequest{
			ClusterID: clusterID, TimeoutMillis: timeoutMillis, VoterID: id, VoterDirectoryID: r.unknownTopic().id, AckWhenCommitted: true,
			Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1"}},
		})
	}
	add("wrong cluster", new("other"), 9)
	add("negative ID", &r.side.clusterID, -1)
	add("already a voter", nil, 1)
}

func removeRaftVoterCase(r *run, _ int16) {
	remove := func(label string, clusterID *string, id int32) {
		ask(r, label, &kmsg.RemoveRaftVoterRequest{ClusterID: clusterID, VoterID: id, VoterDirectoryID: r.unknownTopic().id})
	}
	remove("wrong cluster", new("other"), 9)
	remove("negative ID", &r.side.clusterID, -1)
	remove("not a voter", nil, 9)
}

func unregisterBrokerCase(r *run, _ int16) {
	ask(r, "unknown", &kmsg.UnregisterBrokerRequest{BrokerID: 9})
	ask(r, "negative", &kmsg.UnregisterBrokerRequest{BrokerID: -1})
}

func unregisterControllerCase(r *run, _ int16) {
	ask(r, "unknown", &kmsg.UnregisterControllerRequest{ControllerID: 9})
	ask(r, "negative", &kmsg.UnregisterControllerRequest{ControllerID: -1})
}

func describeACLsCase(r *run, _ int16) {
	ask(r, "all", &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
}

func createACLsCase(r *run, _ int16) {
	acl := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: r.name("t"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	ask(r, "two", &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{acl, acl}})
	ask(r, "none", &kmsg.CreateACLsRequest{})
}

func deleteACLsCase(r *run, _ int16) {
	filter := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: new(r.name("t")), ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	ask(r, "two", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filter, filter}})
	ask(r, "none", &kmsg.DeleteACLsRequest{})
}
