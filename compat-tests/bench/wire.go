package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const maxReplyBytes = 128 << 20

// wire is a connection that reuses its buffers, because the load shares its cores with the broker.
// It carries only flexible request versions.
type wire struct {
	*harness.Conn
	in    *bufio.Reader
	reply []byte
}

func dial(addr string) (*wire, error) {
	conn, err := harness.Dial(addr)
	if err != nil {
		return nil, err
	}
	conn.ClientID = "bench"
	if err := logIn(conn, addr); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &wire{Conn: conn, in: bufio.NewReaderSize(conn.Conn, 32<<10)}, nil
}

// call sends a request and decodes the reply into response, whose slices last until the next reply.
func (w *wire) call(request kmsg.Request, response kmsg.Response) error {
	if err := w.SetReadDeadline(time.Now().Add(harness.Patience)); err != nil {
		return err
	}
	if _, err := w.Send(request); err != nil {
		return err
	}
	response.SetVersion(request.GetVersion())
	return w.receive(response)
}

func (w *wire) receive(response kmsg.Response) error {
	if err := w.readReply(); err != nil {
		return err
	}
	return w.decodeReply(response)
}

func (w *wire) readReply() error {
	prefix, err := w.in.Peek(4)
	if err != nil {
		return err
	}
	size := 4 + int(binary.BigEndian.Uint32(prefix))
	if size > maxReplyBytes {
		return fmt.Errorf("a reply claims %d bytes", size)
	}
	w.reply = slices.Grow(w.reply[:0], size)[:size]
	_, err = io.ReadFull(w.in, w.reply)
	return err
}

func (w *wire) decodeReply(response kmsg.Response) error {
	header := kbin.Reader{Src: w.reply}
	header.Span(8) // the length and correlation ID
	kmsg.SkipTags(&header)
	return errors.Join(header.Complete(), response.ReadFrom(header.Src))
}

// ask makes one request on a connection of its own.
func ask(addr string, request kmsg.Request, response kmsg.Response) error {
	w, err := dial(addr)
	if err != nil {
		return err
	}
	return errors.Join(w.call(request, response), w.Close())
}
