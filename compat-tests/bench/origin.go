package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// origin says when, at what commit and on what machine the figures are measured.
func (b *bench) origin() string {
	commit := "an unknown commit"
	if hash, err := harness.Output(exec.Command("git", "-C", harness.Path(), "rev-parse", "--short", "HEAD")); err == nil {
		commit = "commit " + strings.TrimSpace(hash)
	}
	kibibytes, _ := strconv.ParseFloat(procField("meminfo", "MemTotal", `\d+`), 64) // Missing reads as 0 GiB.
	return fmt.Sprintf("%s, %s, %s, %d runs of %v, %d %s cores, %.0f GiB", started.Format(time.DateOnly), commit, runtime.Version(),
		b.runs, b.duration, runtime.NumCPU(), procField("cpuinfo", "model name", `.*`), kibibytes/(1<<20))
}

// procField returns a value from a file in /proc, or nothing.
func procField(file, name, pattern string) string {
	content, err := os.ReadFile("/proc/" + file)
	if match := regexp.MustCompile(name + `\s*:\s*(` + pattern + `)`).FindSubmatch(content); err == nil && match != nil {
		return string(match[1])
	}
	return ""
}
