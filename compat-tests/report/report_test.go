package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReportShowsFailuresAndTabulatesResults(t *testing.T) {
	const events = `
{"Action":"output","Package":"m/wire","Test":"TestAll/Fetch/v0","Output":"quiet\n"}
{"Action":"pass","Package":"m/wire","Test":"TestAll/Fetch/v0"}
{"Action":"output","Package":"m/wire","Test":"TestAll/Fetch/v2","Output":"the reason\n"}
{"Action":"fail","Package":"m/wire","Test":"TestAll/Fetch/v2"}
{"Action":"fail","Package":"m/wire","Test":"TestAll"}
{"Action":"fail","Package":"m/wire","Elapsed":3}
{"Action":"pass","Package":"m/clients","Test":"TestGroup/1-node/kcat"}
{"Action":"output","Package":"m/clients","Test":"TestHangs","Output":"timed out\n"}
{"Action":"fail","Package":"m/clients","Elapsed":9}`
	var out strings.Builder
	results, err := collect(strings.NewReader(events), &out)
	require.NoError(t, err)
	require.NoError(t, summarize(results, &out))
	require.Equal(t, `the reason
timed out

API    v0    v1  v2
Fetch  pass  -   FAIL

Client  1 node  3 nodes
kcat    pass    -

Suite    Result  Passed  Failed  Skipped  Seconds
wire     FAIL    1       1       0        3
clients  FAIL    1       1       0        9

2 passed, 2 failed, 0 skipped
`, out.String())
}

func TestRunningNoTestIsAnError(t *testing.T) {
	require.ErrorContains(t, summarize(nil, new(strings.Builder)), "no test ran")
}
