package main

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/security/audit"
)

// Each second, a message is logged burst times and then once in every thinning, so that clients cannot flood the log.
const (
	burst    = 20
	thinning = 1000
)

// newLogger writes one line per event: time, level, message, fields. It does not buffer.
func newLogger(out io.Writer, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey:          "time",
		LevelKey:         "level",
		NameKey:          "name",
		MessageKey:       "message",
		EncodeTime:       zapcore.ISO8601TimeEncoder,
		EncodeLevel:      zapcore.CapitalLevelEncoder,
		EncodeDuration:   zapcore.StringDurationEncoder,
		ConsoleSeparator: " ",
	})
	threshold := zap.NewAtomicLevelAt(level)
	core := zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), threshold)
	if level > zapcore.DebugLevel {
		core = zapcore.NewSamplerWithOptions(core, time.Second, burst, thinning)
	}
	return zap.New(adjustableCore{core, threshold})
}

// adjustableCore lets the broker change the level while it runs, for the broker-logger resource.
type adjustableCore struct {
	zapcore.Core
	threshold zap.AtomicLevel
}

func (c adjustableCore) SetLevel(level zapcore.Level) { c.threshold.SetLevel(level) }

// Check lets the audit log past the level and the sampling. It has bounds of its own.
func (c adjustableCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if entry.LoggerName == audit.LoggerName {
		return checked.AddCore(entry, c.Core)
	}
	return c.Core.Check(entry, checked)
}

func (c adjustableCore) With(fields []zapcore.Field) zapcore.Core {
	return adjustableCore{c.Core.With(fields), c.threshold}
}
