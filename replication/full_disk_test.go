package replication

import (
	"testing"
	"time"
)

func TestAFollowerWithoutRoomStillFollowsTheLogsStart(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.produce("b", true)
	r.settle(2, 3)
	r.setISR(1, 2)
	r.nodes[3].disk.SetCapacity(1)
	r.nodes[3].store.Maintain()
	r.produce("c", true)
	r.sync(1)
	_, err := r.replica(1).DeleteRecords(1, &result{}, time.Time{})
	r.must(err)
	for range 3 {
		r.now = r.now.Add(time.Second)
		r.pull(3)
	}
	if req, _ := r.nodes[3].Fetchers()[0].NextRequest(r.now.Add(time.Second)); req != nil {
		t.Fatal("the follower may report a start that it has not synced")
	}
	r.settle(2, 3)
	if offsets := r.replica(3).Log().Offsets(); !r.nodes[3].Full() || offsets.Start != 1 || offsets.End != 2 {
		t.Fatalf("the follower has %+v, and is full: %v", offsets, r.nodes[3].Full())
	}
}
