package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	quietAtFirst = time.Second // quick work shows nothing
	redrawEvery  = 200 * time.Millisecond
	clearLine    = "\r\x1b[K"
)

// ShowProgress keeps one line of a terminal up to date with status, until stop erases it. status runs
// on another goroutine. If w is not a terminal, nothing is shown.
func ShowProgress(w io.Writer, status func(elapsed time.Duration) string) (stop func()) {
	if !Is(w) {
		return func() {}
	}
	stopped, started := make(chan struct{}), time.Now()
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for wait := quietAtFirst; ; wait = redrawEvery {
			select {
			case <-time.After(wait):
			case <-stopped:
				if wait != quietAtFirst {
					fmt.Fprint(w, clearLine)
				}
				return
			}
			line := []rune(Line(status(time.Since(started))))
			if width, _, err := term.GetSize(int(w.(*os.File).Fd())); err == nil && width > 0 {
				line = line[:min(len(line), width-1)] // a line that wraps cannot be redrawn
			}
			fmt.Fprint(w, clearLine, string(line))
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
	})
}

// Throughput describes work on records, for ShowProgress.
func Throughput(records, bytes int64, elapsed time.Duration) string {
	megabytes := float64(bytes) / 1e6
	return fmt.Sprintf("%s, %.1f MB, %.1f MB/s", Count(records, "record"), megabytes, megabytes/elapsed.Seconds())
}
