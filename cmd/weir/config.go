package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/terminal"
)

// configReport holds no setting's value that could be a secret.
type configReport struct {
	Valid     bool     `json:"valid"`
	Error     string   `json:"error,omitempty"`
	NodeID    int32    `json:"nodeId"`
	Roles     []string `json:"roles"`
	Metadata  string   `json:"metadata"`
	Listeners []string `json:"listeners"`
	LogDirs   []string `json:"logDirs"`
	Warnings  []string `json:"warnings"`
	Notes     []string `json:"notes"`
}

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [server.properties]", Short: "Check a node's configuration without starting it", Args: cobra.MaximumNArgs(1),
		Long: "Read the file, KAFKA_* variables and --override as `weir server` would, and show what they amount to.\n" +
			"It opens no port and no data directory, so it is safe beside a running node.",
	}
	sources := addSourceFlags(cmd)
	strict := cmd.Flags().Bool("strict", false, "also fail on a warning, such as an unknown setting")
	addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, notices, err := config.Load(sources(args))
		report, table := configReport{Warnings: []string{}, Notes: []string{}}, terminal.NewTable()
		if err == nil {
			report.describe(cfg, table)
			err = checkStores(cfg)
		}
		for _, notice := range notices {
			report.add(notice, table)
		}
		if err == nil && *strict && len(report.Warnings) > 0 {
			err = fmt.Errorf("the configuration has %s", terminal.Count(len(report.Warnings), "warning"))
		}
		if report.Valid = err == nil; report.Valid {
			table.Row("RESULT", "valid")
		} else {
			report.Error = err.Error()
		}
		return errors.Join(err, printResult(cmd, report, table))
	}
	return family("config", "Check a node's configuration", cmd)
}

// checkStores opens the key stores and trust stores that a start would.
func checkStores(cfg *config.Broker) error {
	for _, l := range cfg.Listeners {
		if wanted := cfg.Security(l.Name); wanted.TLS {
			if _, err := security.NewServerTLS(cfg.ListenerSettings(l.Name, ""), wanted.ClientAuth); err != nil {
				return fmt.Errorf("listener %s: %w", l.Name, err)
			}
		}
	}
	return nil
}

func (r *configReport) describe(cfg *config.Broker, table *terminal.Table) {
	r.NodeID, r.LogDirs = cfg.NodeID, cfg.LogDirs
	if cfg.IsBroker {
		r.Roles = append(r.Roles, "broker")
	}
	if cfg.IsController {
		r.Roles = append(r.Roles, "controller")
	}
	switch {
	case cfg.Alone():
		r.Metadata = "in this lone node"
	case len(cfg.Voters) > 0:
		r.Metadata = "embedded etcd with " + terminal.Count(len(cfg.Voters), "voter")
	default:
		r.Metadata = "external etcd"
	}
	table.Row("NODE", r.NodeID).Row("ROLES", strings.Join(r.Roles, ",")).Row("METADATA", r.Metadata).Row("DATA", strings.Join(r.LogDirs, ","))
	listen := func(bound, advertised config.Listener) {
		line := fmt.Sprintf("%s://%s, advertised as %s", bound.Name, bound.Address(), advertised.Address())
		r.Listeners = append(r.Listeners, line)
		table.Row("LISTENER", line)
	}
	for i, l := range cfg.Listeners {
		listen(l, cfg.AdvertisedListeners[i])
	}
	if cfg.ControllerListener != nil {
		listen(*cfg.ControllerListener, *cfg.AdvertisedControllerListener)
	}
}

func (r *configReport) add(notice config.Notice, table *terminal.Table) {
	line := notice.Message
	if len(notice.Settings) > 0 {
		line += ": " + strings.Join(notice.Settings, ", ")
	}
	if notice.Nearest != "" {
		line += "; the nearest is " + notice.Nearest
	}
	if notice.Warning {
		r.Warnings = append(r.Warnings, line)
		table.Row("WARNING", line)
	} else {
		r.Notes = append(r.Notes, line)
		table.Row("NOTE", line)
	}
}
