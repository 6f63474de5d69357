package simulator

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"path/filepath"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/storage/vfs"
)

// trace hashes all that happens, and can tell it.
type trace struct {
	digest hash.Hash // may be nil
	story  io.Writer // may be nil
	buffer []byte
}

func newTrace(options Options) trace {
	if options.Digest || options.Story != nil {
		return trace{digest: sha256.New(), story: options.Story}
	}
	return trace{}
}

// finishTrace returns the digest, if there is one, and traces no more.
func (s *simulation) finishTrace() []byte {
	tr := s.trace
	if s.trace = (trace{}); tr.digest == nil {
		return nil
	}
	for _, n := range s.nodes {
		s.fail(tr.disk(n.disk.Kill(), "/"))
	}
	return tr.digest.Sum(nil)
}

func (tr *trace) event(at time.Duration, host int32, serial uint64) {
	if tr.digest == nil {
		return
	}
	tr.buffer = binary.AppendUvarint(binary.AppendVarint(binary.AppendVarint(tr.buffer[:0], int64(at)), int64(host)), serial)
	tr.digest.Write(tr.buffer)
}

// disk hashes the names and contents of everything under path.
func (tr *trace) disk(disk *vfs.Mem, path string) error {
	tr.digest.Write([]byte(path))
	names, err := disk.List(path)
	if errors.Is(err, syscall.ENOTDIR) {
		data, err := vfs.ReadFile(disk, path)
		tr.digest.Write(data)
		return err
	}
	for _, name := range names {
		err = errors.Join(err, tr.disk(disk, filepath.Join(path, name)))
	}
	return err
}

func (h *host) notef(format string, args ...any) {
	if h.trace.digest == nil {
		return
	}
	h.trace.buffer = fmt.Appendf(h.trace.buffer[:0], format, args...)
	h.trace.digest.Write(h.trace.buffer)
	h.tell(h.trace.buffer)
}

func (h *host) tell(line []byte) {
	if h.trace.story != nil {
		fmt.Fprintf(h.trace.story, "%10.6f %2d  %s\n", h.now.Seconds(), h.id, line)
	}
}

// logger adds a process's log to the story.
func (h *host) logger() *zap.Logger {
	if h.trace.story == nil {
		return zap.NewNop()
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", SkipLineEnding: true, EncodeDuration: zapcore.StringDurationEncoder})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(logWriter{h}), zap.InfoLevel))
}

type logWriter struct{ *host }

func (w logWriter) Write(line []byte) (int, error) {
	w.tell(line)
	return len(line), nil
}
