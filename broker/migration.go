package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/migrate"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// openMirrors creates the migration service and returns local, extended to keep it informed.
func (n *Node) openMirrors(local cluster.Local) cluster.Local {
	n.mirrors = migrate.New(migrate.Options{
		Node: migrationHost{n}, Replicas: n.replicas, ACLs: func() *acl.Authorizer { return n.acls }, Logger: n.log.Named("migrate"), Now: time.Now,
	})
	n.monitoring.registry.Add("mirrors", n.collectMirrors)
	return mirrorsLast{local, n.mirrors}
}

type mirrorsLast struct {
	cluster.Local
	mirrors *migrate.Service
}

func (m mirrorsLast) Apply(image *metadata.Image, brokerEpoch int64) {
	m.Local.Apply(image, brokerEpoch)
	m.mirrors.SetImage(image)
}

func (n *Node) collectMirrors(_ context.Context, s *metrics.Scrape) {
	lag, troubled := n.mirrors.Health()
	s.Gauge("weir_mirror_lag_offsets", "How far the mirrored partitions led here are behind their sources.", float64(lag))
	s.Gauge("weir_mirror_troubled_partitions", "Mirrored partitions led here whose copy has stalled or stopped.", float64(troubled))
}

func (n *Node) isMirrored(name string) bool {
	topic := n.cluster.Image().Topic(name)
	return topic != nil && topic.Mirror != nil
}

func (n *Node) answerMigration(ctx context.Context, c *call, payload []byte, resp *kmsg.ListPartitionReassignmentsResponse) kmsg.Response {
	reply, err := n.migrate(ctx, c, payload)
	if err == nil {
		payload, err = json.Marshal(reply)
		resp.UnknownTags.Set(migrate.Tag, payload)
	}
	if errors.Is(err, client.ErrUnreachable) {
		err = protocol.Errorf(kerr.NetworkException, "%v", err)
	}
	resp.ErrorCode, resp.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	return resp
}

// migrate needs an administrator for all but the status: even a plan makes the broker dial an address of the caller's choice.
func (n *Node) migrate(ctx context.Context, c *call, payload []byte) (*migrate.Reply, error) {
	var command migrate.Command
	if json.Unmarshal(payload, &command) != nil { // Its error might quote a secret.
		return nil, protocol.Errorf(kerr.InvalidRequest, "the migration command is malformed")
	}
	var err error
	if command.Action.BetweenNodes() {
		err = n.authorize(c, acl.ClusterAction, acl.Cluster)
	} else if command.Action != migrate.Status {
		err = n.authorize(c, acl.Alter, acl.Cluster)
	}
	if err != nil {
		return nil, err
	}
	reply, err := n.mirrors.Handle(ctx, &command)
	if err == nil && !command.Action.BetweenNodes() && command.Action != migrate.Status && command.Action != migrate.Plan {
		n.recordMigration(c, command.Action, reply)
	}
	return reply, err
}

func (n *Node) recordMigration(c *call, action migrate.Action, reply *migrate.Reply) {
	record := n.changesBy(c)
	for _, topic := range reply.Topics {
		if topic.State == migrate.Refused {
			continue
		}
		details := []zap.Field{zap.String("migrate", string(action)), zap.String("topic", topic.Name)}
		if n.log.Info("a mirror was changed", details...); record != nil {
			record(0, details...)
		}
	}
	for _, a := range reply.ACLs {
		if record != nil {
			record(0, zap.String("migrate", string(action)), zap.Any("acl", a))
		}
	}
}

// migrationHost implements migrate.Node.
type migrationHost struct{ node *Node }

func (h migrationHost) Controller() *controller.Client { return h.node.cluster.Controller() }

func (h migrationHost) Sync(ctx context.Context) (*metadata.Image, error) {
	return h.node.currentImage(ctx)
}

func (h migrationHost) Dial(ctx context.Context, node int32) (*protocol.Conn, error) {
	return h.node.dial(ctx, node)
}

func (h migrationHost) Throttle(ctx context.Context) error { return h.node.store.Throttle(ctx) }

func (h migrationHost) Coordinator(ctx context.Context, id string) (int32, error) {
	topic, err := h.node.ensureInternalTopic(ctx, protocol.OffsetsTopic)
	if err != nil {
		return metadata.None, err
	}
	return coordinatorOf(topic, id), nil
}

func (h migrationHost) FetchOffsets(ctx context.Context, id string) (map[protocol.TopicPartition]int64, error) {
	req := &kmsg.OffsetFetchRequest{Version: firstOffsetFetchOfGroups, Groups: []kmsg.OffsetFetchRequestGroup{{Group: id, MemberEpoch: -1}}}
	groups, ok := await(&call{ctx: ctx}, func(done func([]kmsg.OffsetFetchResponseGroup)) { h.node.groups.FetchOffsets(req, done) })
	if !ok {
		return nil, kerr.RequestTimedOut
	}
	offsets := map[protocol.TopicPartition]int64{}
	for _, topic := range groups[0].Topics {
		for _, p := range topic.Partitions {
			offsets[protocol.TopicPartition{Topic: topic.Topic, Index: p.Partition}] = p.Offset
		}
	}
	return offsets, kerr.ErrorForCode(groups[0].ErrorCode)
}

// CommitOffsets commits as no member, which only a group without members accepts.
func (h migrationHost) CommitOffsets(ctx context.Context, id string, offsets []migrate.Offset) (err error) {
	req := &group.CommitRequest{Version: 9, Group: id, Generation: -1, RetentionMs: -1, Commits: mapped(offsets, func(o migrate.Offset) group.Commit {
		return group.Commit{Topic: o.Topic, TopicID: o.TopicID, Partition: o.Partition, LeaderEpoch: -1, Offset: o.At, Metadata: o.Metadata}
	})}
	if _, ok := await(&call{ctx: ctx}, func(done func(bool)) { h.node.groups.CommitOffsets(req, func() { done(true) }) }); !ok {
		return kerr.RequestTimedOut
	}
	for _, commit := range req.Commits {
		err = cmp.Or(err, commit.Err)
	}
	return err
}
