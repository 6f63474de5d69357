package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
)

// Health lists what is wrong with a cluster.
type Health struct {
	Failures []string // something cannot be read, written or changed
	Warnings []string // everything works, with less to spare than it should have
}

// CheckHealth judges the brokers, the partitions and, if the caller may see it, the metadata quorum.
func CheckHealth(ctx context.Context, cl *kgo.Client) (h Health, err error) {
	c, err := DescribeCluster(ctx, cl)
	if err != nil {
		return h, err
	}
	voters, err := Voters(ctx, cl)
	if err != nil && !client.Denied(err) {
		return h, fmt.Errorf("the metadata quorum did not answer: %w", err)
	}
	if err == nil && !slices.ContainsFunc(voters, func(v Voter) bool { return v.State == "leader" }) {
		h.Failures = append(h.Failures, "the metadata quorum has no leader")
	}
	for _, v := range voters {
		if v.State == "down" {
			h.Warnings = append(h.Warnings, fmt.Sprintf("voter %d is down", v.ID))
		}
	}
	for _, b := range c.Brokers {
		if !b.Up {
			h.Warnings = append(h.Warnings, fmt.Sprintf("broker %d is down", b.ID))
		}
	}
	h.Failures = c.tally(c.tally(h.Failures, Offline), BelowMinISR)
	h.Warnings = c.tally(h.Warnings, UnderReplicated)
	return h, nil
}

func (c Cluster) tally(lines []string, state string) []string {
	matching := slices.DeleteFunc(slices.Clone(c.Problems), func(p Problem) bool { return p.State != state })
	if len(matching) == 0 {
		return lines
	}
	return append(lines, fmt.Sprintf("%s partitions: %d, such as %s-%d", state, len(matching), matching[0].Topic, matching[0].Partition))
}
