package etcd

import (
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// routineErrors start the messages that etcd logs as errors although they are retried or returned.
var routineErrors = []string{"rejecting promote learner", "bootstrap failed", "Failed to monitor cluster version", "Applying configuration change failed", "Validation on configuration change failed", "failed to update storage version"}

// quiet keeps only etcd's errors. Its warnings describe elections and lost peers, which weir reports itself.
func quiet(logger *zap.Logger) *zap.Logger {
	return logger.Named("etcd").WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return quietCore{core} }))
}

type quietCore struct{ zapcore.Core }

func (c quietCore) Enabled(level zapcore.Level) bool {
	return level >= zapcore.ErrorLevel && c.Core.Enabled(level)
}

func (c quietCore) With(fields []zapcore.Field) zapcore.Core { return quietCore{c.Core.With(fields)} }

func (c quietCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	for _, prefix := range routineErrors {
		if strings.HasPrefix(entry.Message, prefix) {
			return checked
		}
	}
	return c.Core.Check(entry, checked)
}
