//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// inOrder stops at the first step that fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// await repeats attempt until it succeeds, or the harness's patience or ctx ends.
func await(ctx context.Context, what string, attempt func(context.Context) error) error {
	patient, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	for {
		err := attempt(patient)
		if err == nil {
			return nil
		}
		if !pause(patient, 100*time.Millisecond) {
			return errors.Join(context.Cause(ctx), fmt.Errorf("gave up waiting for %s: %w", what, err))
		}
	}
}
