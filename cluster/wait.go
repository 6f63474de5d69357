package cluster

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
)

const (
	firstPause = 10 * time.Millisecond
	maxPause   = 200 * time.Millisecond
	// patience is the least time before a reason for waiting is logged; the same one waits for reminderInterval.
	patience         = time.Second
	reminderInterval = 10 * time.Second
)

// permanentError marks a failure that waiting will not cure.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// persist repeats attempt until it succeeds, fails permanently or ctx ends, and logs what holds it up.
func persist(ctx context.Context, log *zap.Logger, waitingFor string, attempt func() error) error {
	reportedAt, reported := time.Now(), ""
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		err := attempt()
		if permanent, ok := errors.AsType[permanentError](err); ok {
			return permanent.error
		}
		if err == nil {
			return nil
		}
		if since := time.Since(reportedAt); ctx.Err() == nil && (since > reminderInterval || since > patience && err.Error() != reported) {
			reportedAt, reported = time.Now(), err.Error()
			log.Warn("waiting for "+waitingFor, zap.String("reason", reported))
		}
		if !async.Sleep(ctx, pause) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}
