package main

import (
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/config"
)

// configured makes cmd take "[server.properties] [--override key=value]..." and run with the result.
func configured(cmd *cobra.Command, run func(*cobra.Command, *config.Broker, *zap.Logger) error) *cobra.Command {
	sources := addSourceFlags(cmd)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, notices, err := config.Load(sources(args))
		if err != nil {
			// A misspelt name is often why the rest does not hold together.
			logNotices(newLogger(cmd.ErrOrStderr(), zapcore.WarnLevel), notices)
			return err
		}
		level, err := zapcore.ParseLevel(cfg.LogLevel)
		if err != nil {
			return err
		}
		log := newLogger(cmd.ErrOrStderr(), level)
		logNotices(log, notices)
		return run(cmd, cfg, log)
	}
	return cmd
}

// addSourceFlags returns the function that says, once cmd runs, where a node's settings are.
func addSourceFlags(cmd *cobra.Command) func(args []string) config.Sources {
	overrides := cmd.Flags().StringArray("override", nil, "a setting as key=value, which beats the file and KAFKA_* variables (repeatable)")
	return func(args []string) config.Sources {
		sources := config.Sources{Environ: os.Environ(), Overrides: *overrides}
		if len(args) > 0 {
			sources.File = args[0]
		}
		return sources
	}
}

func logNotices(log *zap.Logger, notices []config.Notice) {
	for _, notice := range notices {
		if notice.Warning {
			log.Warn(notice.Message, zap.Strings("settings", notice.Settings), zap.String("nearest", notice.Nearest))
		} else {
			log.Info(notice.Message, zap.Strings("settings", notice.Settings))
		}
	}
}
