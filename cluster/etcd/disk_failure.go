package etcd

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap/zapcore"
)

// panicHook ends the process without a stack trace when etcd panics over an error from its disk, as
// etcd itself does for most such errors. The line that it has just logged names the cause.
type panicHook struct {
	opening atomic.Pointer[chan error] // set while open runs
	exit    func(status int)
}

// open returns load's error, or one for a panic, which is how etcd reports unreadable files. etcd opens
// its database on a goroutine of its own, where only the hook can catch that.
func (h *panicHook) open(load func() error) error {
	outcome := make(chan error, 1)
	h.opening.Store(&outcome)
	go func() {
		defer func() {
			if damage := recover(); damage != nil {
				h.endOpening(unreadable(damage))
			}
		}()
		h.endOpening(load())
	}()
	return <-outcome
}

func unreadable(damage any) error { return fmt.Errorf("the metadata cannot be read: %v", damage) }

func (h *panicHook) endOpening(err error) (wasOpening bool) {
	outcome := h.opening.Swap(nil)
	if outcome != nil {
		*outcome <- err
	}
	return outcome != nil
}

func (h *panicHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	if h.endOpening(unreadable(entry.Message)) {
		runtime.Goexit()
	}
	if slices.ContainsFunc(fields, isSystemError) {
		h.exit(1)
	}
	panic(entry.Message)
}

func isSystemError(field zapcore.Field) bool {
	err, _ := field.Interface.(error)
	_, fromSystem := errors.AsType[syscall.Errno](err)
	return fromSystem
}
