// Package differential sends the same requests to weir and to Apache Kafka and compares the replies
// field by field. With Kafka as the broker under test it compares two Kafkas, which shows that the
// cases are deterministic and the masks sufficient.
package differential

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// One partition in each internal topic gives every group, and every transaction, the same coordinator.
// weir's balancer would move it.
// The other settings stop Kafka from putting work off, and a busy machine from causing an election, so
// that replies do not depend on timing.
var props = h.Props{
	"balancer.enable":                                  "false",
	"broker.session.timeout.ms":                        "120000",
	"replica.lag.time.max.ms":                          "120000",
	"offsets.topic.num.partitions":                     "1",
	"transaction.state.log.num.partitions":             "1",
	"controller.quorum.append.linger.ms":               "0",
	"group.consumer.assignment.interval.ms":            "0",
	"group.consumer.assignor.offload.enable":           "false",
	"group.share.assignment.interval.ms":               "0",
	"group.share.assignor.offload.enable":              "false",
	"group.share.min.record.lock.duration.ms":          "1000",
	"group.share.record.lock.duration.ms":              "60000",
	"share.coordinator.state.topic.num.partitions":     "1",
	"share.coordinator.state.topic.replication.factor": "1",
	"share.coordinator.state.topic.min.isr":            "1",
}

// pair is the two clusters that every test in the package shares.
type pair struct{ subject, reference *side }

var (
	launched   [2]*h.Cluster
	launchPair = sync.OnceValues(func() (p pair, err error) {
		var errs [2]error
		var wg sync.WaitGroup
		wg.Go(func() { p.subject, errs[0] = open(0, h.Target(), h.ExternalBootstrap()) })
		wg.Go(func() { p.reference, errs[1] = open(1, h.Kafka, os.Getenv("COMPAT_REFERENCE")) })
		wg.Wait()
		return p, errors.Join(errs[:]...)
	})
)

// nodes is the size of both clusters.
func nodes() int {
	if h.Full() {
		return 3
	}
	return 1
}

// open starts a cluster, unless it is given the address of one.
func open(slot int, broker h.Broker, bootstrap string) (*side, error) {
	if bootstrap == "" {
		c, err := h.Launch(h.Options{Broker: broker, Nodes: nodes(), LogDirs: 2, Props: props})
		if err != nil {
			return nil, err
		}
		launched[slot], bootstrap = c, c.Addrs()[0]
	}
	return newSide(bootstrap)
}

func clusters(t *testing.T) pair {
	t.Helper()
	if h.ExternalBootstrap() != "" && os.Getenv("COMPAT_REFERENCE") == "" {
		t.Skip("needs two clusters with the same settings; set COMPAT_REFERENCE too")
	}
	p, err := launchPair()
	require.NoError(t, err)
	return p
}

func TestMain(m *testing.M) {
	checks := "20"
	if h.Full() {
		checks = "200"
	}
	// These are defaults: m.Run parses the command line afterwards.
	err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", checks), flag.Set("rapid.nofailfile", "true"))
	status := m.Run()
	for _, c := range launched {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	if err != nil {
		fmt.Println(err)
		status = 1
	}
	os.Exit(status)
}
