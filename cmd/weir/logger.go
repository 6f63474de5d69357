package main

import (
	"io"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/security/audit"
)

// Each second, a message is logged burst times and then once in every thinning, so that clients cannot flood the log.
const (
	burst    = 20
	thinning = 1000
	// reasonsBurst is for the lines that explain elections and rebalances, of which one fault causes many.
	reasonsBurst = 1000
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
	dropped := new(atomic.Int64)
	sampled := func(burst int) zapcore.Core {
		if level <= zapcore.DebugLevel {
			return core
		}
		return zapcore.NewSamplerWithOptions(core, time.Second, burst, thinning, zapcore.SamplerHook(func(_ zapcore.Entry, fate zapcore.SamplingDecision) {
			if fate&zapcore.LogDropped != 0 {
				dropped.Add(1)
			}
		}))
	}
	return zap.New(adjustableCore{sampled(burst), sampled(reasonsBurst), threshold, dropped})
}

// adjustableCore lets the broker change the level while it runs, for the broker-logger resource.
type adjustableCore struct {
	zapcore.Core
	reasons   zapcore.Core
	threshold zap.AtomicLevel
	dropped   *atomic.Int64
}

// Dropped counts the lines that sampling has left out, for the metrics.
func (c adjustableCore) Dropped() int64 { return c.dropped.Load() }

func (c adjustableCore) SetLevel(level zapcore.Level) { c.threshold.SetLevel(level) }

// Check lets the audit log past the level and the sampling. It has bounds of its own.
func (c adjustableCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	switch entry.LoggerName {
	case audit.LoggerName:
		return checked.AddCore(entry, c.Core)
	case "controller", "group":
		return c.reasons.Check(entry, checked)
	}
	return c.Core.Check(entry, checked)
}

func (c adjustableCore) With(fields []zapcore.Field) zapcore.Core {
	return adjustableCore{c.Core.With(fields), c.reasons.With(fields), c.threshold, c.dropped}
}
