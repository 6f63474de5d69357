package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// caller makes the requests that the console's page does.
type caller struct {
	t          *testing.T
	url, token string
}

func (c caller) call(method, path string, body, answer any) (status int, text string) {
	c.t.Helper()
	encoded, err := json.Marshal(body)
	require.NoError(c.t, err)
	request, err := http.NewRequestWithContext(h.Context(c.t), method, c.url+"/api/"+path, bytes.NewReader(encoded))
	require.NoError(c.t, err)
	request.Header = http.Header{"X-Weir-Console": {"1"}, "Authorization": {"Bearer " + c.token}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	content, err := io.ReadAll(response.Body)
	require.NoError(c.t, cmp.Or(err, response.Body.Close()))
	if answer != nil {
		require.Equal(c.t, http.StatusOK, response.StatusCode, "%s", content)
		require.NoError(c.t, json.Unmarshal(content, answer))
	}
	return response.StatusCode, string(content)
}

func (c caller) status(method, path string, body any) int {
	c.t.Helper()
	status, _ := c.call(method, path, body, nil)
	return status
}

// keys follows a query's cursors to the end.
func (c caller) keys(query map[string]any) (keys []string) {
	c.t.Helper()
	for {
		var page struct {
			Records []struct{ Key struct{ Bytes []byte } }
			Cursors map[int32]int64
		}
		c.call("POST", "records", query, &page)
		require.LessOrEqual(c.t, len(page.Records), 100)
		for _, r := range page.Records {
			keys = append(keys, string(r.Key.Bytes))
		}
		if query["cursors"] = page.Cursors; len(page.Cursors) == 0 {
			return keys
		}
	}
}

func TestPagingShowsEachRecordOnce(t *testing.T) {
	t.Parallel()
	c := start(t, 1)
	api, random := caller{t: t, url: consoleOf(t, c.Node(1))}, rand.New(rand.NewPCG(1, 2))
	client := c.Client(t, byHand, kgo.TransactionalID("writer"))
	create(t, client, "mixed", 70)
	var committed, all []string
	for round := range 12 {
		var records []*kgo.Record
		for range 150 {
			// A few partitions are long, times run backwards in places, and some values are far larger once inflated.
			partition, key := int32(random.IntN([]int{2, 70}[random.IntN(2)])), fmt.Sprintf("%05d-%d", len(all), random.IntN(10))
			value := make([]byte, []int{0, 0, 0, 0, 0, 0, 0, 0, 0, 300_000}[random.IntN(10)])
			records = append(records, &kgo.Record{
				Topic: "mixed", Partition: partition, Key: []byte(key), Value: value, Timestamp: noon.Add(time.Duration(len(all)+random.IntN(50)) * time.Second),
			})
			if all = append(all, key); round%3 != 1 {
				committed = append(committed, key)
			}
		}
		require.NoError(t, client.BeginTransaction())
		write(t, client, records...)
		require.NoError(t, client.EndTransaction(h.Context(t), round%3 != 1))
	}
	h.Until(t, "the last commit to show", func() bool {
		return len(api.keys(map[string]any{"topic": "mixed", "from": "start"})) == len(committed)
	})
	sevens := slices.DeleteFunc(slices.Clone(committed), func(key string) bool { return !strings.HasSuffix(key, "-7") })
	for from, backward := range map[string]bool{"start": false, "end": true} {
		found := func(filter string, uncommitted bool) []string {
			return slices.Sorted(slices.Values(api.keys(map[string]any{"topic": "mixed", "from": from, "backward": backward, "filter": filter, "uncommitted": uncommitted})))
		}
		require.Equal(t, committed, found("", false))
		require.Equal(t, all, found("", true))
		require.Equal(t, sevens, found("-7", false))
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	c := start(t, 1)
	api := caller{t: t, url: consoleOf(t, c.Node(1))}
	require.Equal(t, http.StatusBadRequest, api.status("POST", "records", "text"))
	require.Equal(t, http.StatusBadRequest, api.status("POST", "records", map[string]any{"topic": "a", "from": "soon"}))
	require.Equal(t, http.StatusBadRequest, api.status("POST", "records", map[string]any{"from": "end", "filter": strings.Repeat("x", 5<<20)}))
	require.Equal(t, http.StatusNotFound, api.status("POST", "records", map[string]any{"topic": "absent", "from": "end"}))
	for _, path := range []string{"topic?name=absent", "group?name=absent", "broker?id=one"} {
		require.Equal(t, http.StatusNotFound, api.status("GET", path, nil), path)
	}
	h.RequireCode(t, kerr.UnknownTopicOrPartition, c.Metadata(t, "absent").Topics[0].ErrorCode, "looking creates no topic")

	for want, headers := range map[int][][]string{
		http.StatusOK:                 {{"X-Weir-Console", "1", "Host", "localhost:1"}, {"X-Weir-Console", "1", "Host", "CONSOLE.test"}},
		http.StatusForbidden:          {{}, {"X-Weir-Console", "1", "Sec-Fetch-Site", "same-site"}},
		http.StatusMisdirectedRequest: {{"X-Weir-Console", "1", "Host", "localhost.rebound.test"}},
	} {
		for _, sent := range headers {
			status, _, err := h.Get(api.url+"/api/topics", sent...)
			require.NoError(t, err)
			require.Equal(t, want, status, sent)
		}
	}
}
