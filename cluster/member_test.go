package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/internal/porttest"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

// testNode is a node whose broker holds no records.
type testNode struct {
	*Member
	t        *testing.T
	settings map[string]string
	options  Options
}

func (*testNode) Apply(*metadata.Image, int64)    {}
func (*testNode) Offline() []protocol.PartitionID { return nil }
func (*testNode) Stalled() bool                   { return false }
func (*testNode) Slow() bool                      { return false }
func (*testNode) Full() bool                      { return false }

func (*testNode) LogEnds(partitions []protocol.PartitionID) (ends []controller.LogEnd) {
	for _, p := range partitions {
		ends = append(ends, controller.LogEnd{Partition: p, Present: true})
	}
	return ends
}

func newTestNode(t *testing.T, settings map[string]string) *testNode {
	n := &testNode{t: t, settings: map[string]string{"log.dirs": t.TempDir()}}
	maps.Copy(n.settings, settings)
	n.options = Options{
		Logger: zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)), Local: n,
		Endpoints: []metadata.Endpoint{{Listener: "PLAINTEXT", Host: "localhost", Port: 1}},
		Identity:  storage.Identity{DirIDs: []protocol.UUID{{1}}},
		Stamp:     func(id string) error { n.options.Identity.ClusterID = id; return nil },
	}
	return n
}

func (n *testNode) config() *config.Broker { return must(config.FromMap(n.settings)) }

func (n *testNode) start() error {
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	n.options.Config = n.config()
	m, err := Join(ctx, n.options)
	if err == nil {
		n.Member = m
		n.t.Cleanup(func() { check(n.t, m.Close()) })
	}
	return err
}

func (n *testNode) wipeMetadata() {
	check(n.t, n.Close())
	check(n.t, os.RemoveAll(filepath.Join(n.settings["log.dirs"], homeName)))
}

func (n *testNode) createTopic(name string) {
	n.t.Helper()
	created, err := n.Controller().CreateTopics(n.t.Context(), []controller.NewTopic{{Name: name, Partitions: 1, ReplicationFactor: 1}}, false)
	check(n.t, err)
	check(n.t, created[0].Err)
}

// synced tries for a minute, since one read is given up after a few seconds even on a starved machine.
func (n *testNode) synced() *metadata.Image {
	for deadline := time.Now().Add(time.Minute); ; {
		if image, err := n.Sync(n.t.Context()); !errors.Is(err, context.DeadlineExceeded) || time.Now().After(deadline) {
			return must(image, err)
		}
	}
}

func (n *testNode) wantTopic(name string) {
	n.t.Helper()
	if n.synced().Topic(name) == nil {
		n.t.Fatalf("node %d does not know topic %s", n.cfg.NodeID, name)
	}
}

func threeVoters(t *testing.T) []*testNode {
	var nodes []*testNode
	var voters []string
	for id := 1; id <= 3; id++ {
		address := porttest.FreeAddress(t, 5000, 4000)
		voters = append(voters, fmt.Sprintf("%d@%s", id, address))
		nodes = append(nodes, newTestNode(t, map[string]string{
			"node.id": fmt.Sprint(id), "listeners": "PLAINTEXT://127.0.0.1:0,CONTROLLER://" + address,
		}))
	}
	for _, n := range nodes {
		n.settings["controller.quorum.voters"] = strings.Join(voters, ",")
	}
	startAll(t, nodes)
	return nodes
}

func startAll(t *testing.T, nodes []*testNode) {
	t.Helper()
	for _, err := range inParallel(nodes, (*testNode).start) {
		check(t, err)
	}
}

func TestLoneNodeKeepsItsMetadataAndNeverStartsWithoutIt(t *testing.T) {
	t.Parallel()
	n := newTestNode(t, nil)
	check(t, n.start())
	if n.listener != nil {
		t.Error("a lone node listens")
	}
	n.createTopic("kept")
	wantError(t, n.start(), "in use by another weir process")
	check(t, n.Close())

	n.settings["node.id"] = "2"
	wantError(t, n.start(), "belongs to node 1")
	n.settings["node.id"] = "1"
	check(t, n.start())
	n.wantTopic("kept")
	n.wipeMetadata()
	wantError(t, n.start(), "will not start an empty cluster")
}

func TestSyncShowsEveryFinishedChangeOnEveryNode(t *testing.T) {
	t.Parallel()
	nodes := threeVoters(t)
	var writers sync.WaitGroup
	for w := range nodes {
		writers.Go(func() {
			for i := range 10 {
				name := fmt.Sprintf("t%d-%d", w, i)
				must(nodes[w].Controller().CreateTopics(t.Context(), []controller.NewTopic{{Name: name, Partitions: 1, ReplicationFactor: 1}}, false))
				if nodes[(w+1)%3].synced().Topic(name) == nil {
					t.Errorf("%s is missing after Sync", name)
				}
			}
		})
	}
	writers.Wait()
}

func TestWipedVoterRejoinsUnderANewRaftID(t *testing.T) {
	t.Parallel()
	nodes := threeVoters(t)
	founder := nodes[0]
	founder.createTopic("kept")
	before := founder.standing().Etcd.ID
	founder.wipeMetadata()
	check(t, founder.start())
	founder.wantTopic("kept")
	state := must(founder.Quorum().Describe(t.Context()))
	if v, _ := state.Voter(1); v.ID == before || v.Learner || len(state.Voters) != 3 {
		t.Fatalf("was %x, now %+v", before, state)
	}
}

func TestDrainGivesUpWithoutAQuorum(t *testing.T) {
	t.Parallel()
	nodes := threeVoters(t)
	check(t, nodes[1].Close())
	check(t, nodes[2].Close())
	wantError(t, nodes[0].Drain(t.Context()), "too few voters")
}

func TestRemovedVoterFailsAndHasNothingToDrain(t *testing.T) {
	t.Parallel()
	nodes := threeVoters(t)
	check(t, nodes[1].Quorum().Remove(t.Context(), 1))
	wantError(t, <-nodes[0].Fatal(), "was removed from the voters")
	check(t, nodes[0].Drain(t.Context()))
	nodes[2].createTopic("after")
}

func TestVotersWithOlderDataFollowARestoredOne(t *testing.T) {
	t.Parallel()
	nodes := threeVoters(t)
	nodes[0].createTopic("old")
	backup := must(takeBackup(t.Context(), nodes[0].store))
	nodes[0].createTopic("newer")
	restored := nodes[2]
	restore := func() error {
		return Restore(t.Context(), restored.config(), zap.NewNop(), must(backup.Image()), false)
	}
	check(t, restored.Close())
	wantError(t, restore(), "stop every node first")
	check(t, nodes[0].Close())
	check(t, nodes[1].Close())
	if must(must(BackupStoppedNode(t.Context(), nodes[0].config(), zap.NewNop())).Image()).Topic("newer") == nil {
		t.Error("a stopped voter's backup lacks its last change")
	}

	check(t, restore())
	check(t, restored.start())
	startAll(t, nodes[:2])
	for _, n := range nodes {
		if n.wantTopic("old"); n.Image().Topic("newer") != nil {
			t.Errorf("node %d kept the metadata from before the restore", n.cfg.NodeID)
		}
	}
}
