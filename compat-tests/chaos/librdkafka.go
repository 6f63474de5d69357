//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	h "github.com/weirmq/weir/compat-tests/harness"
	"github.com/weirmq/weir/simulator/history"
)

// runLibrdkafka runs programs/python/chaos_client.py, and passes on its lines until it exits or take
// wants no more.
func (c *client) runLibrdkafka(ctx context.Context, role string, input io.Reader, take func(line string) (more bool, err error)) (err error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, output.Close()) }()
	cmd := h.Python("chaos_client.py", role, strings.Join(c.addresses(), ","), c.name(plain.name), fmt.Sprint(plain.partitions))
	cmd.Stdin, cmd.Stdout = input, theirs
	program, err := h.Spawn(cmd)
	if err := errors.Join(err, theirs.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { c.setback(c.id, program.Kill()) })()
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if more, err := take(lines.Text()); !more || err != nil {
			return errors.Join(err, program.Kill())
		}
	}
	if err := errors.Join(lines.Err(), program.Wait(h.Patience)); err != nil {
		return fmt.Errorf("%w\n%s", err, program.Stderr())
	}
	return nil
}

func parseRecord(line string) (index int32, r history.Record, err error) {
	var value []byte
	_, err = fmt.Sscan(line, &index, &r.Offset, &r.Key, &value)
	r.Value = abridge(value)
	return index, r, err
}

func produceWithLibrdkafka(ctx context.Context, c *client) error {
	var unanswered sync.Map
	input, feed := io.Pipe()
	go func() {
		var err error
		for err == nil && c.think(200*time.Millisecond) {
			record := c.newRecord(plain, c.id)
			unanswered.Store(abridge(record.Value), c.sending(record, c.id, nil))
			_, err = fmt.Fprintf(feed, "%d %s %s\n", record.Partition, record.Key, record.Value)
		}
		feed.CloseWithError(err)
	}()
	return c.runLibrdkafka(ctx, "produce", input, func(line string) (bool, error) {
		_, r, err := parseRecord(line)
		acknowledged, sent := unanswered.LoadAndDelete(r.Value)
		if err != nil || !sent {
			return false, errors.Join(fmt.Errorf("an acknowledgement that was not due: %.80s", line), err)
		}
		acknowledged.(func(int64))(r.Offset)
		return true, nil
	})
}

func followWithLibrdkafka(ctx context.Context, c *client) error {
	t := c.newTrail(true, plain.partitions)
	return c.runLibrdkafka(ctx, "consume", nil, func(line string) (bool, error) {
		index, r, err := parseRecord(line)
		if err == nil {
			t.take(partition{topic: c.name(plain.name), index: index}, []history.Record{r})
		}
		return t.unfinished > 0, err
	})
}
