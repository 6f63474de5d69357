package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/weirmq/weir/broker"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/release"
)

// shutdownTimeout bounds handing over leaderships. It fits in the 30 seconds that Kubernetes and the compose file allow.
const shutdownTimeout = 25 * time.Second

const cpuProfileVariable = "WEIR_CPU_PROFILE"

func newServerCommand() *cobra.Command {
	return configured(&cobra.Command{
		Use:   "server [server.properties]",
		Short: "Run a node",
		Long: `Run a node until SIGTERM or SIGINT. A second signal ends it at once.

Settings have Kafka's names and come from the file, then KAFKA_* variables, then --override.
With none, one node listens on 127.0.0.1:9092 and keeps its data in ./weir-data.

` + cpuProfileVariable + `=FILE writes a CPU profile of the whole run.`,
		Example: "  weir server\n  weir server server.properties --override log.dirs=/data",
	}, func(cmd *cobra.Command, cfg *config.Broker, log *zap.Logger) error {
		return profiled(os.Getenv(cpuProfileVariable), func() error { return serve(cmd.Context(), cfg, log) })
	})
}

func serve(ctx context.Context, cfg *config.Broker, log *zap.Logger) error {
	signalled, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer restoreSignals()
	context.AfterFunc(signalled, restoreSignals)

	tuneRuntime(cfg)
	log.Info("starting weir", zap.String("version", release.Version()), zap.Int32("node", cfg.NodeID), zap.Int64("memory_max_bytes", cfg.MemoryMaxBytes))
	node, err := broker.Start(signalled, cfg, log)
	if err != nil {
		if signalled.Err() != nil && errors.Is(err, signalled.Err()) {
			log.Info("stopped before start-up finished")
			return nil
		}
		return err
	}
	select {
	case <-signalled.Done():
		log.Info("shutting down")
	case err = <-node.Fatal():
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err = errors.Join(err, node.Close(closing)); err == nil {
		log.Info("stopped")
	}
	return err
}

// profiled calls run, writing a CPU profile to path unless that is empty.
func profiled(path string, run func() error) (err error) {
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("%s must name a writable file: %w", cpuProfileVariable, err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return run()
}
