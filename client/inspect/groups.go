package inspect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
)

// The types of group whose members and offsets can be described.
const (
	Classic  = "classic"
	Consumer = "consumer"
	Share    = "share"
)

// GroupSummary is a group's line in a list.
type GroupSummary struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Protocol string `json:"protocol"` // such as consumer or connect
	State    string `json:"state"`
}

// Group is a group in full.
type Group struct {
	Name        string        `json:"name"`
	Type        string        `json:"type"`
	State       string        `json:"state"`
	Coordinator int32         `json:"coordinator"`
	Members     []Member      `json:"members"`
	Offsets     []GroupOffset `json:"offsets"`
	Lag         int64         `json:"lag"`         // the sum of the lags that are known
	UnknownLags int           `json:"unknownLags"` // how many partitions that sum leaves out
}

// Member is a client in a group.
type Member struct {
	ID         string             `json:"id"`
	InstanceID string             `json:"instanceId,omitempty"`
	ClientID   string             `json:"clientId"`
	Host       string             `json:"host"`
	Assigned   map[string][]int32 `json:"assigned"`
}

// Groups lists every group that the caller may see. It fails if a broker's share of them is missing.
func Groups(ctx context.Context, cl *kgo.Client) ([]GroupSummary, error) {
	listed, err := kadm.NewClient(cl).ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	summaries := make([]GroupSummary, 0, len(listed))
	for _, g := range listed.Sorted() {
		summaries = append(summaries,
			GroupSummary{Name: g.Group, Type: cmp.Or(strings.ToLower(g.GroupType), Classic), Protocol: g.ProtocolType, State: g.State})
	}
	return summaries, nil
}

// DescribeGroups returns the members, offsets and lag of the named groups, or of all if none is named.
func DescribeGroups(ctx context.Context, cl *kgo.Client, names ...string) ([]Group, error) {
	return client.WithCoordinator(ctx, func() ([]Group, error) { return describeNamed(ctx, cl, names) })
}

func describeNamed(ctx context.Context, cl *kgo.Client, names []string) ([]Group, error) {
	admin, found := kadm.NewClient(cl), groupSet{}
	if len(names) > 0 {
		// Only their coordinators need answer, unless a group turns out to be of another type.
		if err := found.addClassic(ctx, admin, names); err != nil {
			return nil, err
		}
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return found[name] == nil }) {
		if err := found.addListed(ctx, cl, names); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if found[name] == nil {
			return nil, client.GroupError(name, kerr.GroupIDNotFound)
		}
	}
	return found.finish(ctx, cl)
}

// DescribeListed is DescribeGroups for some of what Groups returned. It leaves out those deleted since.
func DescribeListed(ctx context.Context, cl *kgo.Client, listed []GroupSummary) ([]Group, error) {
	found := groupSet{}
	if err := found.addSummarized(ctx, cl, listed, nil); err != nil {
		return nil, err
	}
	return found.finish(ctx, cl)
}

func (s groupSet) finish(ctx context.Context, cl *kgo.Client) ([]Group, error) {
	if err := s.addOffsets(ctx, cl); err != nil {
		return nil, err
	}
	groups := make([]Group, 0, len(s))
	for _, name := range slices.Sorted(maps.Keys(s)) {
		groups = append(groups, *s[name])
	}
	return groups, nil
}

type groupSet map[string]*Group

func (s groupSet) addListed(ctx context.Context, cl *kgo.Client, names []string) error {
	listed, err := Groups(ctx, cl)
	if err != nil {
		return err
	}
	return s.addSummarized(ctx, cl, listed, names)
}

func (s groupSet) addSummarized(ctx context.Context, cl *kgo.Client, listed []GroupSummary, names []string) error {
	wanted, byType := map[string]bool{}, map[string][]string{}
	for _, name := range names {
		wanted[name] = true
	}
	for _, g := range listed {
		if s[g.Name] != nil || len(names) > 0 && !wanted[g.Name] {
			continue
		}
		if byType[g.Type] = append(byType[g.Type], g.Name); g.Type != Classic && g.Type != Consumer && g.Type != Share {
			s[g.Name] = &Group{Name: g.Name, Type: g.Type, State: g.State, Coordinator: Unknown, Members: []Member{}}
		}
	}
	for kind, add := range map[string]func(context.Context, *kadm.Client, []string) error{
		Classic: s.addClassic, Consumer: s.addConsumer, Share: s.addShare,
	} {
		if len(byType[kind]) > 0 {
			if err := add(ctx, kadm.NewClient(cl), byType[kind]); err != nil {
				return err
			}
		}
	}
	return nil
}

// add leaves out a group that is gone, or is of another type than was asked for.
func (s groupSet) add(g Group, err error) error {
	if errors.Is(err, kerr.GroupIDNotFound) || err == nil && g.State == "Dead" {
		return nil
	}
	g.Members = orEmpty(g.Members)
	slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	s[g.Name] = &g
	return client.GroupError(g.Name, err)
}

func (s groupSet) addClassic(ctx context.Context, admin *kadm.Client, names []string) error {
	described, err := admin.DescribeGroups(ctx, names...)
	for _, d := range described {
		g := Group{Name: d.Group, Type: Classic, State: d.State, Coordinator: d.Coordinator.NodeID}
		for _, m := range d.Members {
			assigned := kadm.TopicsSet{}
			if assignment, ok := m.Assigned.AsConsumer(); ok {
				for _, t := range assignment.Topics {
					assigned.Add(t.Topic, t.Partitions...)
				}
			}
			g.Members = append(g.Members, newMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, assigned))
		}
		err = cmp.Or(err, s.add(g, d.Err))
	}
	return err
}

func (s groupSet) addConsumer(ctx context.Context, admin *kadm.Client, names []string) error {
	described, err := admin.DescribeConsumerGroups(ctx, names...)
	for _, d := range described {
		g := Group{Name: d.Group, Type: Consumer, State: d.State, Coordinator: d.Coordinator.NodeID}
		for _, m := range d.Members {
			g.Members = append(g.Members, newMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, m.Assignment))
		}
		err = cmp.Or(err, s.add(g, d.Err))
	}
	return err
}

func (s groupSet) addShare(ctx context.Context, admin *kadm.Client, names []string) error {
	described, err := admin.DescribeShareGroups(ctx, names...)
	for _, d := range described {
		g := Group{Name: d.GroupID, Type: Share, State: d.GroupState, Coordinator: d.Coordinator.NodeID}
		for _, m := range d.Members {
			g.Members = append(g.Members, newMember(m.MemberID, nil, m.ClientID, m.ClientHost, m.Assignment))
		}
		err = cmp.Or(err, s.add(g, d.Err))
	}
	return err
}

func newMember(id string, instanceID *string, clientID, host string, assigned kadm.TopicsSet) Member {
	m := Member{ID: id, ClientID: clientID, Host: strings.TrimPrefix(host, "/"), Assigned: map[string][]int32{}}
	if instanceID != nil {
		m.InstanceID = *instanceID
	}
	for topic, partitions := range assigned {
		if len(partitions) > 0 {
			m.Assigned[topic] = slices.Sorted(maps.Keys(partitions))
		}
	}
	return m
}
