package replication

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// twoDirRig has a committed record, which node 3 holds in /a.
func twoDirRig(t *testing.T) *rig {
	r := newRig(t, 1, map[string]string{"log.dirs": "/a,/b"})
	r.produce("a", true)
	r.settle(2, 3)
	return r
}

func failing(disk *vfs.Mem, dir string) *vfs.Mem {
	disk.SetFault(func(_ vfs.Op, path string) error {
		if strings.HasPrefix(path, dir) {
			return syscall.EIO
		}
		return nil
	})
	return disk
}

func (r *rig) restartOn(id int32, disk *vfs.Mem) {
	r.boot(id, disk)
	r.publish(r.image.Edit())
}

func (r *rig) assign(replicas ...int32) {
	r.change(func(p *metadata.Partition) { p.Replicas, p.ISR = replicas, []int32{1, 2} })
}

// Were there a second copy, the first would pass for it whenever only its directory works.
func TestReplicaThatReturnsGetsNoSecondCopyBesideAFailedDirectory(t *testing.T) {
	for name, leave := range map[string]func(*rig){
		"it failed in use": func(r *rig) {
			failing(r.nodes[3].disk, "/a")
			if r.nodes[3].store.Checkpoint() == nil {
				r.t.Fatal("the directory works")
			}
			r.sync(3)
			r.assign(1, 2)
		},
		"it failed before the deletion was synced": func(r *rig) {
			r.assign(1, 2)
			failing(r.nodes[3].disk, "/a")
			r.sync(3)
		},
		"it was unreadable at start-up": func(r *rig) {
			disk := failing(r.nodes[3].disk.PowerCut(), "/a")
			r.assign(1, 2)
			r.restartOn(3, disk)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := twoDirRig(t)
			leave(r)
			r.assign(1, 2, 3)
			if log, offline := r.nodes[3].store.Log(testPartition), r.nodes[3].Offline(); log != nil || len(offline) != 1 {
				t.Fatalf("node 3 has a new log: %v; it reports %v as offline", log != nil, offline)
			}
		})
	}
}

func TestNewLifeOfATopicOutranksAnOldOneWhateverTheClockSaid(t *testing.T) {
	r := twoDirRig(t)
	r.now = r.now.Add(-time.Hour)
	r.restartOn(3, failing(r.nodes[3].disk.PowerCut(), "/a"))
	again := *r.image.TopicByID(testTopic)
	again.ID = protocol.TopicID{99}
	draft := r.image.Edit()
	draft.DeleteTopic(testTopic)
	draft.SetTopic(again)
	r.publish(draft)
	r.sync(3)

	r.boot(3, r.nodes[3].disk.PowerCut())
	r.nodes[3].Apply(r.image, -1)
	if logs := r.nodes[3].store.Logs(); len(logs) != 1 || logs[0].ID().Topic != again.ID {
		t.Fatalf("node 3 has %d logs, and should have just the new one", len(logs))
	}
}

func TestReplicaThatMayHaveMovedToAFailedDirectoryIsNotReplaced(t *testing.T) {
	r := twoDirRig(t)
	r.must(r.nodes[3].store.Checkpoint())
	disk := r.nodes[3].disk.Kill()
	r.must(vfs.With(disk, "/a/t-0/weir.leaving", vfs.Create, vfs.File.Sync))
	r.restartOn(3, failing(disk, "/b"))
	r.change(func(p *metadata.Partition) { p.ISR, p.Offline = []int32{1, 2}, []int32{3} })
	if len(r.nodes[3].Offline()) != 1 {
		t.Fatal("node 3 has begun to replace its log")
	}
	r.assign(1, 2)
	r.nodes[3].store.Maintain() // The deletion is now durable.
	r.assign(1, 2, 3)
	if r.nodes[3].store.Log(testPartition) != nil {
		t.Fatal("node 3 has a new log")
	}
}

// Its watermark can no longer move, so it would admit to the ISR a follower that lacks the record.
func TestALeaderWhoseDirectoryHasFailedUnnoticedAcknowledgesNothing(t *testing.T) {
	r := twoDirRig(t)
	write := r.produce("b", true)
	r.sync(1)
	r.pull(2, 3)
	r.sync(2, 3)
	failing(r.nodes[1].disk, "/a")
	if r.nodes[1].store.Checkpoint() == nil {
		t.Fatal("the directory works")
	}
	r.pull(2, 3)
	r.expect(write, errPending)
	r.sync(1)
	r.expect(write, kerr.KafkaStorageError)
}
