package txn_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

// workerClass runs through harness.Java, because the file connectors need programs/java/AppInfoParser.java.
const workerClass = "org.apache.kafka.connect.cli.ConnectDistributed"

const workerSettings = `
bootstrap.servers=%s
listeners=http://%s
group.id=connect
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
exactly.once.source.support=enabled
consumer.isolation.level=read_committed
plugin.discovery=service_load
offset.flush.interval.ms=500
# A restarted worker waits for the sessions of the one that was killed.
session.timeout.ms=6000
heartbeat.interval.ms=1000
consumer.session.timeout.ms=6000
consumer.heartbeat.interval.ms=1000
scheduled.rebalance.max.delay.ms=0
`

func TestConnectMovesAFileAcrossAWorkerRestart(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	topic, dir := c.CreateTopic(t, 1), t.TempDir()
	input, output, settings := filepath.Join(dir, "input"), filepath.Join(dir, "output"), filepath.Join(dir, "worker.properties")
	rest := harness.ReserveAddr(t)
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, workerSettings, c.Bootstrap(), rest), 0o600))
	file, err := os.Create(input)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })

	var lines []string
	addLines := func() {
		for range 500 {
			lines = append(lines, fmt.Sprintf("line-%05d", len(lines)))
			_, err := fmt.Fprintln(file, lines[len(lines)-1])
			require.NoError(t, err)
		}
	}
	awaitOutput := func() {
		harness.Until(t, "every line to reach the output file", func() bool {
			content, err := os.ReadFile(output)
			// The file sink writes at least once.
			return err == nil && slices.Equal(lines, slices.Compact(slices.Sorted(strings.FieldsSeq(string(content)))))
		})
	}

	addLines()
	worker := harness.Background(t, harness.Java(workerClass, settings))
	putConnector(t, rest, "source", map[string]string{"connector.class": "FileStreamSource", "file": input, "topic": topic, "exactly.once.support": "required"})
	putConnector(t, rest, "sink", map[string]string{"connector.class": "FileStreamSink", "file": output, "topics": topic})
	awaitOutput()
	addLines()
	require.NoError(t, worker.Kill())
	addLines()
	harness.Background(t, harness.Java(workerClass, settings))
	awaitOutput()
	follow(t, c, topic).requireValues(lines...)
}

func putConnector(t *testing.T, rest, name string, settings map[string]string) {
	body, err := json.Marshal(settings)
	require.NoError(t, err)
	harness.Eventually(t, "the worker to accept connector "+name, func() error {
		request, err := http.NewRequestWithContext(harness.Context(t), http.MethodPut, "http://"+rest+"/connectors/"+name+"/config", bytes.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/json")
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		text, err := io.ReadAll(reply.Body)
		if reply.StatusCode >= http.StatusMultipleChoices {
			err = fmt.Errorf("%s: %s", reply.Status, text)
		}
		return errors.Join(err, reply.Body.Close())
	})
}
