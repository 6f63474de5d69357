package differential

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// cases holds the script that each version of an API is put through.
var cases = map[kmsg.Key]func(r *run, version int16){
	kmsg.Produce:              produceCase,
	kmsg.Fetch:                fetchCase,
	kmsg.ListOffsets:          listOffsetsCase,
	kmsg.DeleteRecords:        deleteRecordsCase,
	kmsg.OffsetForLeaderEpoch: offsetForLeaderEpochCase,

	kmsg.Metadata:                metadataCase,
	kmsg.DescribeTopicPartitions: describeTopicPartitionsCase,
	kmsg.CreateTopics:            createTopicsCase,
	kmsg.DeleteTopics:            deleteTopicsCase,
	kmsg.CreatePartitions:        createPartitionsCase,

	kmsg.DescribeConfigs:         describeConfigsCase,
	kmsg.AlterConfigs:            alterConfigsCase,
	kmsg.IncrementalAlterConfigs: incrementalAlterConfigsCase,
	kmsg.ListConfigResources:     listConfigResourcesCase,

	kmsg.FindCoordinator:        findCoordinatorCase,
	kmsg.JoinGroup:              joinGroupCase,
	kmsg.SyncGroup:              syncGroupCase,
	kmsg.Heartbeat:              heartbeatCase,
	kmsg.LeaveGroup:             leaveGroupCase,
	kmsg.DescribeGroups:         describeGroupsCase,
	kmsg.ListGroups:             listGroupsCase,
	kmsg.DeleteGroups:           deleteGroupsCase,
	kmsg.ConsumerGroupHeartbeat: consumerGroupHeartbeatCase,
	kmsg.ConsumerGroupDescribe:  consumerGroupDescribeCase,
	kmsg.OffsetCommit:           offsetCommitCase,
	kmsg.OffsetFetch:            offsetFetchCase,
	kmsg.OffsetDelete:           offsetDeleteCase,

	kmsg.ShareGroupHeartbeat:       shareGroupHeartbeatCase,
	kmsg.ShareGroupDescribe:        shareGroupDescribeCase,
	kmsg.ShareFetch:                shareFetchCase,
	kmsg.ShareAcknowledge:          shareAcknowledgeCase,
	kmsg.DescribeShareGroupOffsets: describeShareGroupOffsetsCase,
	kmsg.AlterShareGroupOffsets:    alterShareGroupOffsetsCase,
	kmsg.DeleteShareGroupOffsets:   deleteShareGroupOffsetsCase,

	kmsg.InitProducerID:       initProducerIDCase,
	kmsg.AddPartitionsToTxn:   addPartitionsToTxnCase,
	kmsg.AddOffsetsToTxn:      addOffsetsToTxnCase,
	kmsg.EndTxn:               endTxnCase,
	kmsg.TxnOffsetCommit:      txnOffsetCommitCase,
	kmsg.WriteTxnMarkers:      writeTxnMarkersCase,
	kmsg.DescribeProducers:    describeProducersCase,
	kmsg.DescribeTransactions: describeTransactionsCase,
	kmsg.ListTransactions:     listTransactionsCase,

	kmsg.ElectLeaders:               electLeadersCase,
	kmsg.AlterPartitionAssignments:  reassignmentsCase,
	kmsg.ListPartitionReassignments: reassignmentsCase,
	kmsg.DescribeLogDirs:            logDirsCase,
	kmsg.AlterReplicaLogDirs:        logDirsCase,

	kmsg.SASLHandshake:                saslHandshakeCase,
	kmsg.SASLAuthenticate:             saslAuthenticateCase,
	kmsg.DescribeUserSCRAMCredentials: scramCredentialsCase,
	kmsg.AlterUserSCRAMCredentials:    scramCredentialsCase,

	kmsg.ApiVersions:          apiVersionsCase,
	kmsg.DescribeCluster:      describeClusterCase,
	kmsg.UpdateFeatures:       updateFeaturesCase,
	kmsg.DescribeQuorum:       describeQuorumCase,
	kmsg.AddRaftVoter:         addRaftVoterCase,
	kmsg.RemoveRaftVoter:      removeRaftVoterCase,
	kmsg.UnregisterBroker:     unregisterBrokerCase,
	kmsg.UnregisterController: unregisterControllerCase,
	kmsg.DescribeACLs:         describeACLsCase,
	kmsg.CreateACLs:           createACLsCase,
	kmsg.DeleteACLs:           deleteACLsCase,
	kmsg.DescribeClientQuotas: describeClientQuotasCase,
	kmsg.AlterClientQuotas:    alterClientQuotasCase,
}

func TestAnswersAsKafkaDoes(t *testing.T) {
	p, judge := clusters(t), newJudge()
	var unfinished atomic.Int32 // scripts that were filtered out or stopped early
	play := func(name string, script func(*run), check func(*testing.T, *transcript)) {
		unfinished.Add(1)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			found, answers, err := p.compare(script)
			require.NoError(t, err)
			for _, m := range judge.unexplained(name, found) {
				t.Error(m)
			}
			check(t, answers)
			unfinished.Add(-1)
		})
	}
	for _, key := range slices.Sorted(maps.Keys(p.subject.advertised)) {
		if cases[key] == nil {
			if h.Target() == h.Weir {
				t.Errorf("%s is advertised and has no case", key.Name())
			}
			continue
		}
		api := p.subject.advertised[key]
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			play(fmt.Sprintf("%s/v%d", key.Name(), version), func(r *run) {
				r.pin(key, version)
				cases[key](r, version)
			}, func(t *testing.T, answers *transcript) {
				onlyListed := key == kmsg.Produce && version < 3
				require.Equal(t, !onlyListed, answers.answered[apiVersion{key, version}], "whether the case got a reply at this version")
			})
		}
	}
	for name, script := range applications {
		play(name, script, func(*testing.T, *transcript) {})
	}
	t.Cleanup(func() {
		if unfinished.Load() == 0 {
			for _, pattern := range judge.unseen() {
				t.Errorf("this is listed as a deliberate difference, and no longer differs: %s", pattern)
			}
		}
	})
}
