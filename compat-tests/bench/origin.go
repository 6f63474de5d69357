package main

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// origin says when, on what build and on what machine the figures are measured.
func (b *bench) origin() (string, error) {
	binary, err := harness.WeirBinary()
	if err != nil {
		return "", err
	}
	build, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", err
	}
	commit := "an unknown commit"
	for _, s := range build.Settings {
		if s.Key == "vcs.revision" {
			commit = fmt.Sprintf("commit %.7s", s.Value)
		}
	}
	kibibytes, _ := strconv.ParseFloat(procField("meminfo", "MemTotal", `\d+`), 64) // Missing reads as 0 GiB.
	return fmt.Sprintf("%s, %s, %s, %d runs of %v, %d %s cores, %.0f GiB", started.Format(time.DateOnly), commit, build.GoVersion,
		b.runs, b.duration, runtime.NumCPU(), procField("cpuinfo", "model name", `.*`), kibibytes/(1<<20)), nil
}

// procField returns a value from a file in /proc, or nothing.
func procField(file, name, pattern string) string {
	content, err := os.ReadFile("/proc/" + file)
	if match := regexp.MustCompile(name + `\s*:\s*(` + pattern + `)`).FindSubmatch(content); err == nil && match != nil {
		return string(match[1])
	}
	return ""
}
