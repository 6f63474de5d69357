package replication

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/cluster/metadata"
)

// damagedRig has lost node 3's only segment, and its controller knows.
func damagedRig(t *testing.T) *rig {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.settle(2, 3)
	r.must(r.nodes[3].store.Checkpoint())
	r.must(r.nodes[3].disk.Rename("/data/t-0/00000000000000000000.log", "/data/t-0/evidence"))
	r.must(r.nodes[3].disk.SyncDir("/data/t-0"))
	r.crash(3)
	r.expectRepair(true, false)
	r.change(func(p *metadata.Partition) { p.ISR, p.ELR, p.Offline = []int32{1}, []int32{2, 3}, []int32{3} })
	r.sync(3)
	return r
}

func (r *rig) expectRepair(reported, replaced bool) {
	r.t.Helper()
	node := r.nodes[3]
	if offline, err := node.Offline(), r.replica(3).log.Err(); len(offline) > 0 != reported || err == nil != replaced {
		r.t.Fatalf("node 3 reports %v as offline, and its log's error is %v", offline, err)
	}
}

func TestDamagedReplicaIsRefilledOnceItCannotBeElected(t *testing.T) {
	r := damagedRig(t)
	r.expectRepair(false, false)
	r.change(func(p *metadata.Partition) { p.Offline = nil })
	r.expectRepair(false, false)
	r.change(func(p *metadata.Partition) { p.ELR = []int32{2} })
	r.expectRepair(false, true)
	r.settle(2, 3)
	r.expectLog("a", 3)

	r.must(r.nodes[3].store.Checkpoint())
	names, err := r.nodes[3].disk.List("/data")
	r.must(err)
	aside := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, "-stray") })
	_, err = r.nodes[3].disk.Size("/data/" + names[max(aside, 0)] + "/evidence")
	r.must(err)
}

func TestDamagedReplicaIsKeptWhileNoOtherLeads(t *testing.T) {
	r := damagedRig(t)
	r.change(func(p *metadata.Partition) { p.Leader, p.ELR, p.Offline = metadata.None, nil, nil })
	r.expectRepair(true, false)
}
