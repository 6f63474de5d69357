package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestAGroupCommitsExactlyWhatWasPrinted(t *testing.T) {
	w, c := shared(t)
	topic, group := c.CreateTopic(t, 1), h.Name(t)
	w.reading(numbers(0, 10)).ok("produce", topic)
	require.Equal(t, numbers(0, 3), w.ok("consume", topic, "-g", group, "-n", "3"))
	require.Contains(t, squeeze(w.ok("group", "describe", group)), topic+" 0 3 10 7 -\n")
	require.Contains(t, squeeze(w.ok("group", "lag")), group+" Empty "+topic+" 1 7 7\n")
	require.Equal(t, numbers(3, 10), w.ok("consume", topic, "-g", group, "-e"))

	w.fails(misused, "group", "reset", group, "--to", "start")
	require.Contains(t, squeeze(w.ok("group", "reset", group, "--to", "start", "--dry-run")), topic+" 0 10 0 10\n")
	require.Empty(t, w.ok("consume", topic, "-g", group, "-e"))
	w.ok("group", "reset", group, "--shift", "-2", "--yes")
	require.Equal(t, numbers(8, 10), w.ok("consume", topic, "-g", group, "-e"))

	w.fails(misused, "group", "delete", group)
	w.ok("group", "delete", group, "--yes")
	w.fails(notFound, "group", "describe", group)

	require.Empty(t, w.ok("consume", topic, "-g", group, "--from", "end", "-e"))
	w.reading("between runs\n").ok("produce", topic)
	require.Equal(t, "between runs\n", w.ok("consume", topic, "-g", group, "--from", "end", "-e"))
}

func TestLiveGroupsShowTheirMembersAndRefuseChanges(t *testing.T) {
	for kind, options := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(kind, func(t *testing.T) {
			w, c := shared(t)
			topic, group, ctx := c.CreateTopic(t, 2), h.Name(t), h.Context(t)
			w.reading(numbers(0, 5)).ok("produce", topic, "-p", "0")
			member := c.Client(t, append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.ClientID("evil\x1b[2J"))...)
			require.NoError(t, member.CommitRecords(ctx, member.PollRecords(ctx, 1).Records()...))

			w.eventually(`evil\x1b[2J 127.0.0.1 `+topic+":0,1\n", "group", "describe", group)
			table := squeeze(w.ok("group", "describe", group))
			require.NotContains(t, table, "\x1b")
			require.Contains(t, table, "TYPE "+kind+"\n")
			require.Contains(t, table, "LAG 4+\n", "partition 1 has no commit, so its lag is unknown")
			require.Contains(t, w.fails(failed, "group", "reset", group, "--to", "end", "--yes"), "stop its consumers")
			require.Contains(t, w.fails(failed, "group", "delete", group, "--yes"), "stop its consumers")
		})
	}
}
