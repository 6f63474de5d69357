package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// clockTick is the unit of CPU times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// procStat is what the benchmark uses of a stat file in /proc.
type procStat struct {
	name     string
	cpu      time.Duration // user plus system
	resident int64         // bytes
}

func readStat(path string) (procStat, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return procStat{}, err
	}
	text := string(content)
	nameStart, nameEnd := strings.IndexByte(text, '(')+1, strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[nameEnd+1:])
	var numbers [3]int64
	for i, field := range []int{14, 15, 24} { // utime, stime and rss, as proc(5) numbers them
		if numbers[i], err = strconv.ParseInt(fields[field-3], 10, 64); err != nil {
			return procStat{}, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return procStat{name: text[nameStart:nameEnd], cpu: time.Duration(numbers[0]+numbers[1]) * clockTick, resident: numbers[2] * int64(os.Getpagesize())}, nil
}

// usage sums the CPU time and resident memory of the contender's processes.
func (c *contender) usage() (total procStat, err error) {
	for _, n := range c.Nodes {
		stat, err := readStat(fmt.Sprintf("/proc/%d/stat", n.PID()))
		if err != nil {
			return total, fmt.Errorf("node %d is gone: %w", n.ID, err)
		}
		total.cpu, total.resident = total.cpu+stat.cpu, total.resident+stat.resident
	}
	return total, nil
}

// compilerCPU sums the CPU time of the JVMs' compiler threads.
func (c *contender) compilerCPU() (total time.Duration, err error) {
	for _, n := range c.Nodes {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", n.PID()))
		if err != nil {
			return 0, err
		}
		for _, thread := range threads {
			// A thread that cannot be read has just ended.
			if stat, err := readStat(thread); err == nil && strings.Contains(stat.name, "CompilerThre") {
				total += stat.cpu
			}
		}
	}
	return total, nil
}

// settle waits, for a few seconds at most, until the contender uses little CPU, and returns its usage.
func (c *contender) settle() (procStat, error) {
	const interval = 100 * time.Millisecond
	return c.awaitRest(interval, interval/5, 3*time.Second)
}

// awaitRest waits, for so long at most, until an interval takes no more CPU time than idle.
func (c *contender) awaitRest(interval, idle, longest time.Duration) (procStat, error) {
	last, err := c.usage()
	for start := time.Now(); err == nil && time.Since(start) < longest; {
		time.Sleep(interval)
		before := last
		if last, err = c.usage(); last.cpu-before.cpu <= idle {
			break
		}
	}
	return last, err
}

// cost is what a piece of work took.
type cost struct {
	elapsed  time.Duration
	cpu      time.Duration
	resident int64 // when the work ended
}

// meter runs work. The CPU time runs on until the contender is at rest, to include what it put off.
func (c *contender) meter(work func() error) (cost, error) {
	before, err := c.usage()
	if err != nil {
		return cost{}, err
	}
	elapsed, err := timed(work)
	if err != nil {
		return cost{}, err
	}
	loaded, err := c.usage()
	if err != nil {
		return cost{}, err
	}
	after, err := c.settle()
	return cost{elapsed: elapsed, cpu: max(after.cpu-before.cpu, clockTick), resident: loaded.resident}, err
}

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// awaitQuiet waits until the contender has done the work that it put off.
func (c *contender) awaitQuiet() error {
	const interval, longest = 500 * time.Millisecond, 40 * time.Second
	if c.Broker == harness.Weir {
		time.Sleep(checkpointPause - interval)
	}
	_, err := c.awaitRest(interval, interval/10*time.Duration(len(c.Nodes)), longest)
	return err
}
