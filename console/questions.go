package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
)

func describeCluster(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	return inspect.DescribeCluster(ctx, cl)
}

func checkHealth(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	health, err := inspect.CheckHealth(ctx, cl)
	return map[string][]string{"failures": health.Failures, "warnings": health.Warnings}, err
}

func describeBroker(ctx context.Context, cl *kgo.Client, r *http.Request) (any, error) {
	id, err := strconv.ParseUint(r.FormValue("id"), 10, 31)
	if err != nil {
		return nil, statusError{http.StatusNotFound, errors.New("a broker's ID is a number")}
	}
	settings, err := inspect.BrokerSettings(ctx, cl, int32(id))
	if client.Denied(err) { // The rest of the broker's page needs no permission.
		return []inspect.Setting{}, nil
	}
	return settings, err
}

func listTopics(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	return inspect.Topics(ctx, cl)
}

// sumOffsets carries the node's time, so that rates do not depend on how long an answer took to arrive.
func sumOffsets(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	totals, at, err := inspect.Totals(ctx, cl)
	return map[string]any{"time": at.UnixMilli(), "topics": totals}, err
}

func describeTopic(ctx context.Context, cl *kgo.Client, r *http.Request) (any, error) {
	topic, err := inspect.DescribeTopic(ctx, cl, r.FormValue("name"))
	return struct {
		inspect.Topic
		Time int64 `json:"time"`
	}{topic, time.Now().UnixMilli()}, err
}

func nameGroups(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	return inspect.Groups(ctx, cl)
}

// groupLine is a group without its partitions, of which a cluster may have millions.
type groupLine struct {
	Name        string           `json:"name"`
	Type        string           `json:"type"`
	State       string           `json:"state"`
	Members     int              `json:"members"`
	Lag         int64            `json:"lag"`
	UnknownLags int              `json:"unknownLags"`
	Topics      map[string]int64 `json:"topics"` // to the lag in each
}

// groupsAtOnce bounds how many groups' offsets are in memory.
const groupsAtOnce = 500

func listGroups(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	listed, err := inspect.Groups(ctx, cl)
	if err != nil {
		return nil, err
	}
	lines := make([]groupLine, 0, len(listed))
	for some := range slices.Chunk(listed, groupsAtOnce) {
		groups, err := inspect.DescribeListed(ctx, cl, some)
		if client.Denied(err) { // Describe on the cluster lists groups that the user may not describe.
			for _, g := range some {
				lines = append(lines, groupLine{Name: g.Name, Type: g.Type, State: g.State, Members: inspect.Unknown, Lag: inspect.Unknown, Topics: map[string]int64{}})
			}
		} else if err != nil {
			return nil, err
		}
		for _, g := range groups {
			line := groupLine{Name: g.Name, Type: g.Type, State: g.State, Members: len(g.Members), Lag: g.Lag, UnknownLags: g.UnknownLags, Topics: map[string]int64{}}
			for _, offset := range g.Offsets {
				line.Topics[offset.Topic] += max(offset.Lag, 0)
			}
			lines = append(lines, line)
		}
	}
	return lines, nil
}

func describeGroup(ctx context.Context, cl *kgo.Client, r *http.Request) (any, error) {
	groups, err := inspect.DescribeGroups(ctx, cl, r.FormValue("name"))
	if err != nil {
		return nil, err
	}
	return groups[0], nil
}

// directory is a broker's log directory.
type directory struct {
	Broker   int32  `json:"broker"`
	Path     string `json:"path"`
	Stored   int64  `json:"stored"`
	Capacity int64  `json:"capacity"`
	Free     int64  `json:"free"`
	Failed   bool   `json:"failed"`
}

// describeStorage gives what the brokers that answer hold.
func describeStorage(ctx context.Context, cl *kgo.Client, _ *http.Request) (any, error) {
	described, err := kadm.NewClient(cl).DescribeAllLogDirs(ctx, nil)
	if err != nil && (len(described) == 0 || client.Denied(err)) {
		return nil, err
	}
	dirs, topics := []directory{}, map[string]int64{}
	for _, broker := range slices.Sorted(maps.Keys(described)) {
		for _, d := range described[broker].Sorted() {
			dir := directory{Broker: broker, Path: d.Dir, Capacity: d.TotalBytes, Free: d.UsableBytes, Failed: d.Err != nil}
			d.Topics.Each(func(p kadm.DescribedLogDirPartition) {
				dir.Stored, topics[p.Topic] = dir.Stored+p.Size, topics[p.Topic]+p.Size
			})
			dirs = append(dirs, dir)
		}
	}
	return map[string]any{"dirs": dirs, "topics": topics}, nil
}
