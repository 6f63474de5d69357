package main

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client/inspect"
)

const completionTimeout = 2 * time.Second

var (
	completeTopics = completeFromCluster(func(ctx context.Context, cl *kgo.Client) (names []string, err error) {
		topics, err := inspect.Topics(ctx, cl)
		for _, t := range topics {
			names = append(names, t.Name)
		}
		return names, err
	})
	completeGroups = completeFromCluster(func(ctx context.Context, cl *kgo.Client) ([]string, error) {
		groups, err := kadm.NewClient(cl).ListGroups(ctx)
		return groups.Groups(), err
	})
	completeUsers = completeFromCluster(func(ctx context.Context, cl *kgo.Client) (names []string, err error) {
		users, err := kadm.NewClient(cl).DescribeUserSCRAMs(ctx)
		for _, u := range users.Sorted() {
			names = append(names, u.User)
		}
		return names, err
	})
)

// completeFromCluster offers names from the cluster that the words typed so far point at.
func completeFromCluster(list func(context.Context, *kgo.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		const failed = cobra.ShellCompDirectiveError | cobra.ShellCompDirectiveNoFileComp
		cmd.SetErr(io.Discard)
		target, err := targetOf(cmd)
		if err != nil {
			return nil, failed
		}
		ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
		defer cancel()
		cl, err := target.Connect(ctx)
		if err != nil {
			return nil, failed
		}
		defer cl.Close()
		names, err := list(ctx, cl)
		if err != nil {
			return nil, failed
		}
		unfit := func(name string) bool { return !strings.HasPrefix(name, typed) || !plainWord(name) }
		return slices.DeleteFunc(names, unfit), cobra.ShellCompDirectiveNoFileComp
	}
}

// plainWord reports whether a name, which any client may have chosen, means nothing to a shell or a flag parser.
func plainWord(name string) bool {
	return name != "" && name[0] != '-' && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-/@", r)
	})
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	check(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func completeFrom(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}
