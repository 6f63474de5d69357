package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func electLeadersCase(r *run, version int16) {
	t := r.topic("t", 2)
	elect := func(label string, kind int8, t topic, partitions ...int32) {
		ask(r, label, &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t.name, Partitions: partitions}}})
	}
	elect("preferred", 0, t, 0, 1, 9)
	elect("unclean", 1, t, 0)
	elect("unknown kind", 9, t, 0)
	elect("unknown topic", 0, r.unknownTopic(), 0)
	elect("no partitions", 0, t)
	if version >= 1 || nodes() == 1 { // v0 would hold preferred elections in the other scripts' topics
		ask(r.own(), "all", &kmsg.ElectLeadersRequest{ElectionType: 1, TimeoutMillis: timeoutMillis})
	}
	if nodes() > 1 {
		ask(r, "prefer another", reassign(t, 0, []int32{2, 1, 3}))
		elect("move the leader", 0, t, 0)
		ask(r, "moved", listOffsets(t, -1, 0))
	}
}

func reassign(t topic, partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
	}}}
}

func reassignmentsCase(r *run, _ int16) {
	t := r.topic("t", 1)
	ask(r, "no change", reassign(t, 0, everyNode()))
	ask(r, "cancel nothing", reassign(t, 0, nil))
	ask(r, "no replicas", reassign(t, 0, []int32{}))
	ask(r, "replica twice", reassign(t, 0, []int32{1, 1}))
	ask(r, "unknown broker", reassign(t, 0, []int32{9}))
	ask(r, "negative broker", reassign(t, 0, []int32{-1}))
	ask(r, "unknown partition", reassign(t, 9, everyNode()))
	ask(r, "unknown topic", reassign(r.unknownTopic(), 0, everyNode()))
	ask(r, "fixed factor", with(reassign(t, 0, []int32{1, 2}), func(q *kmsg.AlterPartitionAssignmentsRequest) { q.AllowReplicationFactorChange = false }))
	ask(r.own(), "list all", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
	ask(r, "list some", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: t.name, Partitions: []int32{0, 9}}, {Topic: r.name("unknown"), Partitions: []int32{0}},
	}})
	ask(r, "afterwards", metadata(t.name))
}

func logDirsCase(r *run, _ int16) {
	t := r.topic("t", 1)
	ask(r, "write", produce(t, 0, records(1, 2, 3)))
	describe := func(t topic, partitions ...int32) *kmsg.DescribeLogDirsRequest {
		return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: t.name, Partitions: partitions}}}
	}
	move := func(label, dir string, t topic, partition int32) {
		ask(r, label, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
			Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: t.name, Partitions: []int32{partition}}},
		}}})
	}
	var dirs []string
	for _, dir := range peek(r, describe(t, 0)).Dirs {
		dirs = append(dirs, dir.Dir)
	}
	first := slices.Min(dirs)
	move("move", first, t, 0)
	r.until("the move to end", func() bool {
		return !slices.ContainsFunc(peek(r, describe(t, 0)).Dirs, func(dir kmsg.DescribeLogDirsResponseDir) bool {
			return dir.Dir != first && len(dir.Topics) > 0
		})
	})
	move("no move", first, t, 0)
	move("unknown directory", first+"-unknown", t, 0)
	move("relative directory", "data0", t, 0)
	move("unknown partition", first, t, 9)
	move("unknown topic", first, r.unknownTopic(), 0)
	for _, partitions := range [][]int32{{0, 0, 9}, {}} {
		ask(r, fmt.Sprint("partitions ", partitions), describe(t, partitions...))
	}
	ask(r, "describe an unknown topic", describe(r.unknownTopic(), 0))
	ask(r.own(), "all", &kmsg.DescribeLogDirsRequest{})
	ask(r, "the records moved", fetch(t, 0, 0))
}
