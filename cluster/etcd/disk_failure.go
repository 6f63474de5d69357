package etcd

import (
	"errors"
	"slices"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap/zapcore"
)

// panicHook ends the process without a stack trace when etcd panics over an error from its disk, as
// etcd itself does for most such errors. The line that it has just logged names the cause.
type panicHook struct {
	started atomic.Bool // until then, Start turns a panic into an error
	exit    func(status int)
}

func (h *panicHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	if h.started.Load() && slices.ContainsFunc(fields, isSystemError) {
		h.exit(1)
	}
	panic(entry.Message)
}

func isSystemError(field zapcore.Field) bool {
	err, _ := field.Interface.(error)
	_, fromSystem := errors.AsType[syscall.Errno](err)
	return fromSystem
}
