// Package upstream runs other projects' tests, unmodified, from their published packages.
package upstream

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// franzTests builds the test binary of franz-go's client, at the version in go.mod.
func franzTests(t *testing.T) string {
	dir, err := h.Cached("franz-go", []string{h.Path("go.sum")}, func(dir string) error {
		_, err := h.Output(exec.Command("go", "test", "-c", "-vet=off", "-o", dir, "github.com/twmb/franz-go/pkg/kgo"))
		return err
	})
	require.NoError(t, err)
	return filepath.Join(dir, "kgo.test")
}

// franzCluster removes two races that the tests also have against Kafka.
//   - TestShareGroupETL needs every record accepted, and its consumers can return one nine times, by releasing it or
//     by closing. So the delivery limit is that of franz-go's own CI.
//   - Test848RegexBrokerResolves stops polling once any two topics have given records, and then expects them to be
//     its own two, although it is assigned __consumer_offsets too. So that topic may be described but not read.
func franzCluster(t *testing.T, nodes int) *h.Cluster {
	if h.ExternalBootstrap() != "" {
		return h.Shared(t, nodes)
	}
	c := h.Start(t, h.Options{Nodes: nodes, Props: h.Steady(nodes, h.Props{
		"group.share.delivery.count.limit": "10",
		"authorizer.class.name":            h.StandardAuthorizer,
		"allow.everyone.if.no.acl.found":   "true",
	})})
	onlyDescribe := kadm.NewACLs().Allow("User:*").Topics("__consumer_offsets").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe)
	created, err := c.Admin(t).CreateACLs(h.Context(t), onlyDescribe)
	require.NoError(t, err)
	require.NoError(t, created[0].Err)
	return c
}

// franz-go-tests.txt names the tests that use a broker, apart from those in TestFranzGoSASL
// and TestIssueProduceBrokerTooOldFailsRecords, which skips itself on Kafka 4.4.0 too.
// Each must pass: the suite skips whatever a broker does not advertise, so not failing is not enough.
func TestFranzGoSuite(t *testing.T) {
	required := strings.Fields(h.ReadFile(t, "franz-go-tests.txt"))
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		t.Run("franz-go", func(t *testing.T) {
			records := 20_000
			if h.Full() {
				records = map[int]int{1: 500_000, 3: 50_000}[nodes]
			}
			cmd := exec.Command(franzTests(t), "-test.v", "-test.parallel=8", "-test.timeout=9m", "-test.run=^("+strings.Join(required, "|")+")$")
			cmd.Env = append(os.Environ(), "KGO_SEEDS="+franzCluster(t, nodes).Bootstrap(),
				fmt.Sprint("KGO_TEST_RF=", nodes), fmt.Sprint("KGO_TEST_RECORDS=", records))
			output, err := h.Output(cmd)
			for _, name := range required {
				t.Run(name, func(t *testing.T) {
					if !strings.Contains(output, "\n--- PASS: "+name+" (") {
						t.Errorf("did not pass:\n%s", outputOf(name, output))
					}
				})
			}
			require.NoError(t, err)
		})
	})
}

// outputOf picks one test's lines out of the interleaved output of go test -v.
func outputOf(name, output string) string {
	var picked strings.Builder
	var current string
	for line := range strings.Lines(output) {
		if fields := strings.Fields(line); len(fields) >= 3 && (fields[0] == "===" || fields[0] == "---") {
			current, _, _ = strings.Cut(fields[2], "/")
		}
		if current == name && !strings.HasPrefix(line, "===") {
			picked.WriteString(line)
		}
	}
	return fmt.Sprintf("%.4000s", picked.String())
}
