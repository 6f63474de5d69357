//go:build linux

package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/simulator/history"
)

// ledger tells the checker what clients do, and writes each event to a file as a line of JSON.
type ledger struct {
	history *history.History
	events  *slog.Logger
	file    *compressedFile

	acknowledgements, commits, offsetCommits atomic.Int64
}

func openLedger(path string, policies map[string]history.Policy) (*ledger, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	out := &compressedFile{file: file, zip: gzip.NewWriter(file)}
	return &ledger{history: history.New(policies), events: slog.New(slog.NewJSONHandler(out, nil)), file: out}, nil
}

// announce also shows the event on the terminal.
func (l *ledger) announce(format string, args ...any) {
	log.Printf(format, args...)
	l.events.Info(fmt.Sprintf(format, args...))
}

// setback notes an error that a client may meet while there are faults.
func (l *ledger) setback(client string, err error) {
	l.events.Info("error", "client", client, "error", err)
}

// abridge keeps the history small, and still tells any two values apart.
func abridge(value []byte) string {
	const kept = 32
	if len(value) <= kept {
		return string(value)
	}
	return fmt.Sprintf("%s#%x", value[:kept], crc32.ChecksumIEEE(value))
}

// sending notes a record. producer names the sequence whose order must hold, and txn may be nil.
func (l *ledger) sending(record *kgo.Record, producer string, txn *history.Txn) (acknowledged func(offset int64)) {
	name, w := partitionOf(record).String(), history.Write{Key: string(record.Key), Value: abridge(record.Value), Producer: producer, Txn: txn}
	l.events.Info("sending", "partition", name, "key", w.Key, "value", w.Value, "producer", producer)
	noted := l.history.Sending(name, w)
	return func(offset int64) {
		l.events.Info("acknowledged", "partition", name, "key", w.Key, "value", w.Value, "offset", offset)
		l.history.Acknowledged(noted, offset)
		l.acknowledgements.Add(1)
	}
}

func (l *ledger) committing(name string, txn *history.Txn) (committed func()) {
	l.events.Info("committing", "transaction", name)
	l.history.Committing(txn)
	return func() {
		l.events.Info("committed", "transaction", name)
		l.history.Committed(txn)
		l.commits.Add(1)
	}
}

func (l *ledger) committingOffset(group string, offset int64, txn *history.Txn) (committed func()) {
	l.events.Info("committing offset", "group", group, "offset", offset)
	noted := l.history.CommittingOffset(group, offset, txn)
	return func() {
		l.events.Info("committed offset", "group", group, "offset", offset)
		l.history.CommittedOffset(noted)
		l.offsetCommits.Add(1)
	}
}

func (l *ledger) fetchedOffset(group string, offset int64) {
	l.events.Info("fetched offset", "group", group, "offset", offset)
	l.history.FetchedOffset(group, offset)
}

func (l *ledger) saw(p partition, read history.Read) {
	l.events.Info("read", "partition", p.String(), "read", read)
	l.history.Saw(p.String(), read)
}

func recordsOf(fetched []*kgo.Record) []history.Record {
	records := make([]history.Record, len(fetched))
	for i, r := range fetched {
		records[i] = history.Record{Offset: r.Offset, Key: string(r.Key), Value: abridge(r.Value)}
	}
	return records
}

// compressedFile is a gzip file that keeps its first error until it is flushed or closed.
type compressedFile struct {
	mu   sync.Mutex
	file *os.File
	zip  *gzip.Writer
}

func (c *compressedFile) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.zip.Write(p)
}

func (c *compressedFile) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.zip.Flush()
}

func (c *compressedFile) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.zip.Close(), c.file.Close())
}
