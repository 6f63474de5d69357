package etcd

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"go.uber.org/zap"
)

func TestOnlyADiskFailureTurnsAPanicIntoAnExit(t *testing.T) {
	failed := &fs.PathError{Op: "sync", Path: "wal", Err: syscall.EIO}
	for _, test := range []struct {
		cause error
		want  any
	}{{failed, 1}, {errors.New("a broken invariant"), "message"}} {
		hook := &panicHook{exit: func(status int) { panic(status) }}
		func() {
			defer func() {
				if got := recover(); got != test.want {
					t.Errorf("%+v ended with %v", test, got)
				}
			}()
			zap.NewNop().WithOptions(zap.WithPanicHook(hook)).Panic("message", zap.Error(test.cause))
		}()
	}
}
