package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/terminal"
)

func newLogCommand() *cobra.Command {
	inspect := offline(&cobra.Command{Use: "inspect", Short: "Check every stored batch, and name what is damaged"}, inspectLogs)
	salvage := offline(&cobra.Command{Use: "salvage", Short: "Give up a partition's damaged records, and keep the rest at their offsets"}, salvageLogs)
	addYesFlag(salvage)
	check(salvage.MarkFlagRequired("partition"))
	return family("log", "Inspect and salvage the partitions of a stopped node", inspect, salvage)
}

// offline makes cmd a command that opens a stopped node's log directories.
func offline(cmd *cobra.Command, run func(*cobra.Command, []*storage.Log) error) *cobra.Command {
	cmd.Use += " [server.properties]"
	names := cmd.Flags().StringSlice("partition", nil, "partitions as `TOPIC-NUMBER`, like their directories")
	addJSONFlag(cmd)
	return configured(cmd, func(cmd *cobra.Command, cfg *config.Broker, log *zap.Logger) (err error) {
		if err := checkOwner(cfg.LogDirs); err != nil {
			return err
		}
		store, err := storage.Open(storage.Options{Config: cfg, Logger: log.WithOptions(zap.IncreaseLevel(max(log.Level(), zap.WarnLevel)))})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, store.Close()) }()
		logs, err := chooseLogs(store.Logs(), *names)
		if err == nil {
			err = run(cmd, logs)
		}
		for _, dir := range store.Dirs() {
			err = errors.Join(err, dir.Err)
		}
		return err
	})
}

// checkOwner keeps a mistyped path from being formatted, and root from leaving files that the node cannot open.
func checkOwner(dirs []string) error {
	for _, dir := range dirs {
		info, err := os.Stat(storage.IdentityFile(dir))
		if err != nil {
			return fmt.Errorf("%s is not a log directory of weir: %w", dir, err)
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
			return fmt.Errorf("%s belongs to user %d: run this as that user", dir, stat.Uid)
		}
	}
	return nil
}

func chooseLogs(all []*storage.Log, names []string) (chosen []*storage.Log, err error) {
	slices.SortFunc(all, func(a, b *storage.Log) int { return a.Name().Compare(b.Name()) })
	for _, name := range names {
		i := slices.IndexFunc(all, func(l *storage.Log) bool { return l.Name().String() == name })
		if i < 0 {
			return nil, exitError{fmt.Errorf("this node has no partition %q", name), exitNotFound}
		}
		chosen = append(chosen, all[i])
	}
	if len(names) == 0 {
		return all, nil
	}
	return chosen, nil
}

type logReport struct {
	Partition string   `json:"partition"`
	Records   int64    `json:"records"`
	Damage    []string `json:"damage,omitempty"`
}

// examine returns a report of each log, and a table of all the damage, which is nil if there is none.
func examine(cmd *cobra.Command, logs []*storage.Log) (reports []logReport, damage *terminal.Table, err error) {
	var done atomic.Int64
	defer terminal.ShowProgress(cmd.ErrOrStderr(), func(time.Duration) string {
		return fmt.Sprintf("%s checking %s", progressBar(done.Load(), int64(len(logs))), terminal.Count(len(logs), "partition"))
	})()
	lines, reports := terminal.NewTable(), []logReport{}
	for _, l := range logs {
		found, err := l.Inspect()
		if err != nil {
			return nil, nil, err
		}
		report := logReport{Partition: l.Name().String(), Records: found.Records}
		for _, bad := range found.BadRanges {
			report.Damage = append(report.Damage, bad.Error())
		}
		if err := l.Err(); err != nil && len(report.Damage) == 0 {
			report.Damage = append(report.Damage, err.Error())
		}
		for _, line := range report.Damage {
			damage = lines.Row(report.Partition + ": " + line)
		}
		reports = append(reports, report)
		done.Add(1)
	}
	return reports, damage, nil
}

func inspectLogs(cmd *cobra.Command, logs []*storage.Log) error {
	reports, damage, err := examine(cmd, logs)
	if err != nil {
		return err
	}
	table := terminal.NewTable("PARTITION", "RECORDS", "STATE")
	for _, report := range reports {
		table.Row(report.Partition, report.Records, map[bool]string{true: "ok", false: "damaged"}[len(report.Damage) == 0])
	}
	if damage == nil {
		return printResult(cmd, reports, table)
	}
	return errors.Join(printResult(cmd, reports, table, damage), errors.New("some records are damaged"))
}

func salvageLogs(cmd *cobra.Command, logs []*storage.Log) error {
	reports, damage, err := examine(cmd, logs)
	if err != nil {
		return err
	}
	if damage == nil {
		return printResult(cmd, reports, terminal.NewTable().Row("nothing is damaged"))
	}
	if err := confirm(cmd.Context(), cmd, "Give these records up? Do so only if no other replica has them.", damage); err != nil {
		return classify(err, false)
	}
	for _, l := range logs {
		if _, err := l.Salvage(); err != nil {
			return err
		}
	}
	return printResult(cmd, reports, damage, terminal.NewTable().Row("those records were given up"))
}
