package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/config"
)

// addTargetFlags lets cmd name a cluster, as Kafka's tools do.
func addTargetFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP(serverFlag, "b", "", "`HOST:PORT` of brokers, separated by commas (default $"+serverVariable+" or "+client.DefaultServer+")")
	flags.String(fileFlag, "", "Kafka client properties `FILE`, for TLS and SASL (default $"+fileVariable+")")
	flags.StringArrayP(propertyFlag, "X", nil, "a client property as `KEY=VALUE`, which beats the file (repeatable)")
	if flags.Lookup(timeoutFlag) == nil {
		flags.Duration(timeoutFlag, usualTimeout, "how long to wait for the cluster")
	}
}

// targetOf reads the flags of addTargetFlags.
func targetOf(cmd *cobra.Command) (*client.Target, error) {
	properties := map[string]string{}
	if path := cmp.Or(flagText(cmd, fileFlag), os.Getenv(fileVariable)); path != "" {
		var err error
		if properties, err = config.ReadProperties(path); err != nil {
			return nil, usagef("cannot read the client properties: %w", err)
		}
	}
	for i, property := range must(cmd.Flags().GetStringArray(propertyFlag)) {
		name, value, found := strings.Cut(property, "=")
		if !found {
			return nil, usagef("--%s number %d has no '='; write it as KEY=VALUE", propertyFlag, i+1)
		}
		properties[strings.TrimSpace(name)] = value
	}
	servers := flagText(cmd, serverFlag)
	if servers == "" && cmd.Flags().Changed(serverFlag) { // often a script's unset variable
		return nil, usagef("--%s is empty", serverFlag)
	}
	target, err := client.NewTarget(cmp.Or(servers, properties["bootstrap.servers"], os.Getenv(serverVariable)), properties)
	if err != nil {
		return nil, usageError{err}
	}
	if len(target.Unused) > 0 {
		warn(cmd, fmt.Errorf("these client properties have no effect: %s", strings.Join(target.Unused, ", ")))
	}
	return target, nil
}

// withTarget runs use until it returns. A first signal ends its context, and a second the process.
func withTarget(cmd *cobra.Command, use func(context.Context, *client.Target) error) error {
	if timeoutOf(cmd) <= 0 {
		return usagef("--%s must be above zero", timeoutFlag)
	}
	target, err := targetOf(cmd)
	if err != nil {
		return err
	}
	ctx, restoreSignals := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals)
	if err = use(ctx, target); err == nil {
		return nil
	}
	return classify(err, ctx.Err() != nil)
}
