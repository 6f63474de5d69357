package differential

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var update = flag.Bool("update", false, "rewrite the generated tables of docs/compatibility.md")

func TestCompatibilityPageIsCurrent(t *testing.T) {
	h.WeirOnly(t, "the page describes weir")
	path := h.Path("..", "docs", "compatibility.md")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	page := withTable(t, string(content), "apis", apiTable(clusters(t).subject))
	page = withTable(t, page, "differences", differenceTable())
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o600))
		return
	}
	require.Equal(t, page, string(content), "in compat-tests, run: go test ./differential -run Page -update")
}

func withTable(t *testing.T, page, name, table string) string {
	opening, closing := "<!-- generated: "+name+" -->\n", "<!-- end -->"
	before, rest, opened := strings.Cut(page, opening)
	_, after, closed := strings.Cut(rest, closing)
	require.True(t, opened && closed, "the page has no place for the table of %s", name)
	return before + opening + table + closing + after
}

// kafkaNames respells the APIs that franz-go names otherwise.
var kafkaNames = strings.NewReplacer("ProducerID", "ProducerId", "ACLs", "Acls", "PartitionAssignments", "PartitionReassignments")

// apiTable reads ApiVersions, which the broker builds from its dispatcher's table.
func apiTable(s *side) string {
	table := "| Key | API | Versions |\n|---|---|---|\n"
	for _, key := range slices.Sorted(maps.Keys(s.advertised)) {
		api := s.advertised[key]
		versions := fmt.Sprint(api.MinVersion)
		if api.MaxVersion > api.MinVersion {
			versions += fmt.Sprint("-", api.MaxVersion)
		}
		table += fmt.Sprintf("| %d | %s | %s |\n", key, kafkaNames.Replace(kmsg.NameForKey(api.ApiKey)), versions)
	}
	return table
}

func differenceTable() string {
	table := "| When | Kafka 4.4.0 | weir | Why |\n|---|---|---|---|\n"
	for _, d := range differences {
		table += fmt.Sprintf("| %s | %s | %s | %s |\n", d.when, d.kafka, d.weir, d.reason)
	}
	return table
}
