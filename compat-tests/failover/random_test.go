package failover_test

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var seed = flag.Uint64("seed", 1, "chooses the faults of TestOverlappingFaults")

// The next fault comes whether or not the cluster has recovered from the last, so the sleeps here
// are part of the input.
func TestOverlappingFaults(t *testing.T) {
	h.FullOnly(t)
	onBothStores(t, func(t *testing.T, c *h.Cluster) {
		random, l := rand.New(rand.NewPCG(*seed, 0)), startLoad(t, c)
		linger := func(longest time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(longest)))) }
		for range 30 {
			n, other := c.Nodes[random.IntN(3)], c.Nodes[random.IntN(3)]
			fault := []string{"kill", "kill two", "kill all", "freeze", "freeze and kill", "stop", "wipe", "reassign"}[random.IntN(8)]
			t.Logf("%s: %s, nodes %d and %d", time.Now().Format(time.StampMilli), fault, n.ID, other.ID)
			switch fault {
			case "kill", "kill two":
				require.NoError(t, n.Kill())
				if linger(time.Second); fault == "kill two" {
					require.NoError(t, other.Kill())
				}
			case "kill all":
				require.NoError(t, c.Kill())
			case "freeze", "freeze and kill":
				require.NoError(t, n.Freeze())
				if linger(3 * time.Second); fault == "freeze and kill" {
					require.NoError(t, other.Kill())
				}
				require.NoError(t, n.Thaw())
			case "stop":
				require.NoError(t, n.Stop())
			case "wipe": // Losing a disk is survivable only while others have its data.
				h.AwaitHealthy(t, n)
				require.NoError(t, n.Kill())
				require.NoError(t, n.Wipe())
			case "reassign":
				var moves kadm.AlterPartitionAssignmentsReq
				moves.Assign(l.topic, random.Int32N(partitions), []int32{n.ID, n.ID%3 + 1, (n.ID+1)%3 + 1}[:2+random.IntN(2)])
				results, err := liveAdmin(t, c).AlterPartitionAssignments(h.Context(t), moves)
				require.NoError(t, err)
				require.NoError(t, results.Error())
			}
			require.NoError(t, c.Start())
			linger(300 * time.Millisecond)
		}
		awaitInSync(t, c, l.topic)
		l.verify()
	})
}
