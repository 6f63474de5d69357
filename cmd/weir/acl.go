package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/change"
	"github.com/weirmq/weir/terminal"
)

func newACLCommand() *cobra.Command {
	return family("acl", "List, add and remove access rules", newACLListCommand(), newACLAddCommand(), newACLRemoveCommand())
}

// aclFlags describe the rules to add, or those to look for.
type aclFlags struct {
	change.ACLSpec
	operations []string
}

var operationNames = []string{
	"read", "write", "create", "delete", "alter", "describe", "describe-configs", "alter-configs", "cluster-action", "idempotent-write", "all",
}

func addACLFlags(cmd *cobra.Command) *aclFlags {
	f, flags := new(aclFlags), cmd.Flags()
	cmd.Args, cmd.ValidArgsFunction = operands(0, 0), cobra.NoFileCompletions
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("cluster") && !f.Cluster { // It would count as a choice, and fit every rule.
			return errors.New("--cluster=false chooses nothing; leave it out")
		}
		return nil
	}
	// Names may hold commas, as a certificate's does, so these flags repeat and do not split.
	flags.StringArrayVar(&f.Allow, "allow", nil, "rules that allow this `PRINCIPAL`; alice means User:alice (repeatable)")
	flags.StringArrayVar(&f.Deny, "deny", nil, "rules that deny this `PRINCIPAL` (repeatable)")
	flags.StringArrayVar(&f.Topics, "topic", nil, "rules for this `TOPIC`; '*' is the rule for all (repeatable)")
	flags.StringArrayVar(&f.Groups, "group", nil, "rules for this `GROUP` (repeatable)")
	flags.StringArrayVar(&f.TransactionalIDs, "transactional-id", nil, "rules for this transactional `ID` (repeatable)")
	flags.BoolVar(&f.Cluster, "cluster", false, "rules for the cluster")
	flags.BoolVar(&f.Prefixed, "prefixed", false, "the topics, groups and IDs are prefixes")
	flags.StringSliceVar(&f.Hosts, "host", nil, "rules for clients at these IP `ADDRESSES`")
	flags.StringSliceVar(&f.operations, "operation", nil, "rules for these `OPERATIONS`: "+strings.Join(operationNames, ", "))
	flags.BoolVar(&f.Producer, "producer", false, "the operations that writing to the topics takes")
	flags.BoolVar(&f.Consumer, "consumer", false, "the operations that reading the topics in the groups takes")
	completeFlag(cmd, "topic", completeTopics)
	completeFlag(cmd, "group", completeGroups)
	completeFlag(cmd, "operation", completeFrom(operationNames...))
	return f
}

func (f *aclFlags) spec() (change.ACLSpec, error) {
	for _, name := range f.operations {
		operation, err := kmsg.ParseACLOperation(name)
		if err != nil || operation == kmsg.ACLOperationAny {
			return f.ACLSpec, usagef("%q is not an operation; choose from %s", name, strings.Join(operationNames, ", "))
		}
		f.Operations = append(f.Operations, operation)
	}
	if slices.Contains(slices.Concat(f.Allow, f.Deny, f.Topics, f.Groups, f.TransactionalIDs, f.Hosts), "") {
		return f.ACLSpec, usagef("a principal, a host or a resource's name is empty")
	}
	return f.ACLSpec, nil
}

func (f *aclFlags) matching(ctx context.Context, s *session) ([]change.ACL, error) {
	spec, err := f.spec()
	if err != nil {
		return nil, err
	}
	all, err := change.ListACLs(ctx, s.cl)
	return slices.DeleteFunc(all, func(a change.ACL) bool { return !spec.Matches(a) }), err
}

func aclTable(acls []change.ACL) *terminal.Table {
	table := terminal.NewTable("PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME")
	for _, a := range acls {
		table.Row(a.Principal, a.Host, a.Permission, a.Operation, a.Resource, a.Pattern, a.Name)
	}
	return table
}

func newACLListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the rules, or those that fit the flags"}
	f := addACLFlags(cmd)
	cmd.Long = cmd.Short + ".\nA resource's list has the prefixed and '*' rules that cover it too."
	return remote(cmd, func(ctx context.Context, s *session) error {
		f.Covering = true
		acls, err := f.matching(ctx, s)
		if err != nil {
			return err
		}
		return s.print(acls, aclTable(acls))
	})
}

func newACLAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add", Short: "Add a rule for each combination of principal, host, resource and operation",
		Example: "  weir acl add --allow shop --producer --topic orders\n  weir acl add --allow billing --consumer --topic orders --group billing",
	}
	f := addACLFlags(cmd)
	cmd.MarkFlagsOneRequired("allow", "deny")
	cmd.MarkFlagsOneRequired("topic", "group", "transactional-id", "cluster")
	cmd.MarkFlagsOneRequired("operation", "producer", "consumer")
	return remote(cmd, func(ctx context.Context, s *session) error {
		spec, err := f.spec()
		if err != nil {
			return err
		}
		acls, err := spec.Rules()
		if err != nil {
			return usageError{err}
		}
		added, err := change.AddACLs(ctx, s.cl, acls)
		return printChanged(s, added, err)
	})
}

func newACLRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove", Short: "Remove the rules that fit the flags", Example: "  weir acl remove --allow shop --topic orders"}
	f := addACLFlags(cmd)
	cmd.MarkFlagsOneRequired("allow", "deny", "topic", "group", "transactional-id", "cluster")
	return destructive(cmd, func(ctx context.Context, s *session) error {
		acls, err := f.matching(ctx, s)
		if err != nil {
			return err
		}
		if len(acls) == 0 {
			return fmt.Errorf("such a rule %w; `weir acl list` shows those that do", client.ErrNotFound)
		}
		if err := s.confirm(ctx, "Remove "+terminal.Count(len(acls), "rule")+"?", aclTable(acls)); err != nil {
			return err
		}
		removed, err := change.RemoveACLs(ctx, s.cl, acls)
		return printChanged(s, removed, err)
	})
}

// printChanged shows the rules that did change, even if others failed.
func printChanged(s *session, changed []change.ACL, failure error) error {
	if len(changed) == 0 {
		return failure
	}
	return errors.Join(failure, s.print(changed, aclTable(changed)))
}
