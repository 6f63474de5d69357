package client

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/async"
)

const coordinatorPause = 50 * time.Millisecond

// WithCoordinator repeats ask while a group's coordinator is being created, moved or loaded. kgo gives
// up on that after a few tries, and the first group on a new cluster can take longer.
func WithCoordinator[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	for {
		answer, err := ask()
		if !isAny(err, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator) || !async.Sleep(ctx, coordinatorPause) {
			return answer, err
		}
	}
}
