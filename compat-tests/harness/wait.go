package harness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long anything may take before it counts as never happening. It is generous
// because tests share a small machine, and it says nothing about speed.
const Patience = 90 * time.Second

// errGiveUp, wrapped in a condition's error, ends Poll at once.
var errGiveUp = errors.New("gave up waiting")

// Poll calls condition until it returns nil, or returns its last error once the limit has passed.
func Poll(limit time.Duration, condition func() error) error {
	start := time.Now()
	for {
		err := condition()
		if err == nil || errors.Is(err, errGiveUp) {
			return err
		}
		waited := time.Since(start)
		if waited > limit {
			return fmt.Errorf("after %v: %w", limit, err)
		}
		// Pausing a twentieth of the time so far keeps measured waits within 5%.
		time.Sleep(min(max(waited/20, 2*time.Millisecond), 250*time.Millisecond))
	}
}

// Eventually waits until condition returns nil, and fails the test with its last error otherwise.
func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	require.NoError(t, Poll(Patience, condition), "waiting for %s", what)
}

// Until waits until condition holds.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Eventually(t, what, func() error {
		if !condition() {
			return errors.New("it did not happen")
		}
		return nil
	})
}

// Context ends with the test, or when Patience runs out.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// InParallel runs task(0) to task(n-1) at once, and joins their errors once all have ended.
func InParallel(n int, task func(i int) error) error {
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { errs[i] = task(i) })
	}
	running.Wait()
	return errors.Join(errs...)
}
