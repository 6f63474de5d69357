package memory

import (
	"context"
	"slices"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func TestCgroupLimit(t *testing.T) {
	const (
		v2      = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
		v1      = "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
		v1Own   = "40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
		v1Limit = "/memory.limit_in_bytes"
	)
	for name, c := range map[string]struct {
		groups, mounts string
		files          map[string]string
		want           int64
	}{
		"no cgroups":                {want: unlimited},
		"v2 in a container":         {"0::/\n", v2, map[string]string{"memory.max": "500\n", "memory.high": "max\n"}, 500},
		"v2 without a limit":        {"0::/a\n", v2, map[string]string{"a/memory.max": "max\n"}, unlimited},
		"v2 under a lower parent":   {"0::/a/b\n", v2, map[string]string{"a/b/memory.max": "900\n", "a/memory.high": "700\n", "c/memory.max": "1\n"}, 700},
		"v1 on a host":              {"4:memory:/a:b\n1:cpu:/c\n0::/\n", v1, map[string]string{"memory/a:b" + v1Limit: "600\n", "memory/c" + v1Limit: "1\n"}, 600},
		"v1 in a container":         {"4:memory:/docker/abc\n", v1Own, map[string]string{"memory" + v1Limit: "300\n"}, 300},
		"v1 with another's mounted": {"4:memory:/docker/abcd\n", v1Own, map[string]string{"memory" + v1Limit: "300\n"}, unlimited},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}, "proc/self/mountinfo": {Data: []byte(c.mounts)}}
		for path, content := range c.files {
			root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestTheOldestAndNewestWaitersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(10)
		p.Charge(11)
		impatient, giveUp := context.WithCancel(t.Context())
		var served []int
		for i, bytes := range []int64{10, 6, 25, 6, 6, 6, 6} {
			// The last to come has the second oldest request.
			ctx, ticket := t.Context(), Ticket{Since: time.Unix(int64(i%6), 0), Established: i == 2}
			if i == 3 {
				ctx = impatient
			}
			go func() {
				var h Holding
				if h.Take(ctx, p, bytes, ticket) == nil {
					served = append(served, i)
					h.Release()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		p.Charge(-5)
		if synctest.Wait(); len(served) > 0 || p.TryTake(1) || !p.Pressed() {
			t.Fatalf("%v were served while the first did not fit", served)
		}
		p.Charge(-6)
		if synctest.Wait(); !slices.Equal(served, []int{0, 5, 2, 6, 4, 1}) || p.Used() != 0 || p.Pressed() {
			t.Fatalf("served %v, and %d bytes are left in use", served, p.Used())
		}
	})
}

func TestDiscardSparesTheNeighbours(t *testing.T) {
	whole := slices.Repeat([]byte{1}, 1<<20)
	Discard(whole[100 : len(whole)-100])
	if slices.Contains(whole[:100], 0) || slices.Contains(whole[len(whole)-100:], 0) {
		t.Fatal("bytes outside the slice changed")
	}
}
