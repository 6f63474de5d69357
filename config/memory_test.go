package config

import "testing"

func TestDefaultsFollowTheMemoryBudget(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		machine  int64
		settings map[string]string
		want     [5]int64 // in MiB: the budget, tail cache, groups, queued requests and largest request
	}{
		"a large machine":  {32768 * mib, nil, [5]int64{32768, 128, 1024, 8192, 100}},
		"a container":      {512 * mib, nil, [5]int64{512, 32, 64, 128, 100}},
		"a tiny container": {mib, map[string]string{"message.max.bytes": "10485760"}, [5]int64{64, 4, 8, 20, 20}},
		"settings win": {32768 * mib, map[string]string{"memory.max.bytes": "268435456", "log.tail.cache.bytes": "67108864"},
			[5]int64{256, 64, 32, 64, 64}},
	} {
		b, _, err := fromGiven(c.settings, machine{name: "host", memoryBytes: c.machine})
		if err != nil {
			t.Fatal(err)
		}
		got := [5]int64{b.MemoryMaxBytes / mib, b.LogTailCacheBytes / mib, b.GroupCoordinatorMaxBytes / mib, b.QueuedMaxRequestBytes / mib, int64(b.SocketRequestMaxBytes) / mib}
		if got != c.want || b.MemoryShares().Heap+b.LogTailCacheBytes >= b.MemoryMaxBytes {
			t.Errorf("%s: got %v and a heap of %d, want %v", name, got, b.MemoryShares().Heap, c.want)
		}
	}
}
