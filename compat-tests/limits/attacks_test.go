//go:build linux

package limits

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// attack prepares on the test's goroutine. What it returns runs beside the well-behaved client, and
// ends by itself. Its connections stay open until the test ends.
type attack func(*siege) (run func() error)

func (s *siege) connect(count int) []*h.Conn {
	conns := make([]*h.Conn, count)
	for i := range conns {
		conns[i] = h.Connect(s.t, s.node.Addr)
	}
	return conns
}

// onEach runs use on all the connections at once.
func onEach(conns []*h.Conn, use func(i int, conn *h.Conn) error) error {
	return h.InParallel(len(conns), func(i int) error { return use(i, conns[i]) })
}

// idleConnections each make one request first, as a real client does.
func idleConnections(s *siege) func() error {
	conns := s.connect(sized(2000, 10_000))
	return func() error {
		for _, conn := range conns {
			if _, err := conn.RoundTrip(&kmsg.MetadataRequest{Version: 12}); err != nil {
				return err
			}
		}
		return nil
	}
}

// halfSentFrames stalls 200 connections, and runs until the node has closed some of them.
func halfSentFrames(size int) attack {
	return func(s *siege) func() error {
		conns, piece := s.connect(200), make([]byte, mib/2)
		closed := make(chan struct{}, len(conns))
		return func() error {
			for _, conn := range conns {
				go func() {
					_, err := conn.Write(binary.BigEndian.AppendUint32(nil, uint32(size)))
					for sent := 0; err == nil && sent < size/2; sent += len(piece) {
						_, err = conn.Write(piece)
					}
					if err == nil {
						_, _ = conn.Read(make([]byte, 1)) // It returns when the connection closes.
					}
					closed <- struct{}{}
				}()
			}
			for range sized(2, 20) {
				select {
				case <-closed:
				case <-time.After(h.Patience):
					return errors.New("no stalled connection was closed")
				}
			}
			return nil
		}
	}
}

// expandingBatches sends batches of 40 KiB that hold 40 MiB, and of 1 MiB that hold 1 GiB, which
// are refused; and of 25 KiB that hold 25 MiB, which are stored.
func expandingBatches(s *siege) func() error {
	topic := s.CreateTopic(s.t, 1)
	type bomb struct {
		batch []byte
		want  *kerr.Error
	}
	var bombs []bomb
	within, beyond := h.Values(strings.Repeat("\x00", 25*mib)), h.Values(strings.Repeat("\x00", 40*mib))
	for _, name := range []string{"gzip", "zstd"} {
		codec := slices.Index(h.Codecs, name)
		stored, refused := within.Compressed(codec), beyond.Compressed(codec)
		huge := refused
		huge.Records = bytes.Repeat(refused.Records, min(26, 1_000_000/len(refused.Records)))
		bombs = append(bombs, bomb{stored.Bytes(), nil}, bomb{refused.Bytes(), kerr.MessageTooLarge}, bomb{huge.Bytes(), kerr.MessageTooLarge})
	}
	conns := s.connect(sized(12, 100))
	return func() error {
		var answered atomic.Int64
		err := onEach(conns, func(i int, conn *h.Conn) error {
			conn.Timeout = 5 * h.Patience // They are served one at a time.
			b := bombs[i%len(bombs)]
			for range sized(1, 2) {
				reply, err := conn.RoundTrip(produceRequest(topic, 1, b.batch))
				if err != nil {
					return unlessClosed(err) // Its frame waited for too long, while others wanted the memory.
				}
				answered.Add(1)
				if got := kerr.TypedErrorForCode(reply.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode); got != b.want {
					return fmt.Errorf("an expanding batch got %s, want %s", h.CodeName(got), h.CodeName(b.want))
				}
			}
			return nil
		})
		if err == nil && answered.Load() < int64(len(bombs)) {
			err = fmt.Errorf("only %d expanding batches were answered", answered.Load())
		}
		return err
	}
}

func unlessClosed(err error) error {
	if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// deafConsumers ask for many small pieces, which a broker must copy, or for large ones, which keep its
// cache and files. It runs until each has had the first byte of its reply.
func deafConsumers(s *siege) func() error {
	const partitions = 500
	topic := s.CreateTopic(s.t, partitions)
	small := h.Values(strings.Repeat("x", 12_000)).Bytes()
	for range 10 {
		for _, result := range h.Do(s.t, h.Connect(s.t, s.node.Addr), produceVersion, produceRequest(topic, partitions, slices.Repeat([][]byte{small}, partitions)...)).Topics[0].Partitions {
			h.RequireCode(s.t, nil, result.ErrorCode)
		}
	}
	conns := s.connect(sized(100, 500))
	return func() error {
		for i, conn := range conns {
			asked := kmsg.FetchRequestTopic{Topic: topic}
			for index := range int32(partitions) {
				p := kmsg.NewFetchRequestTopicPartition()
				p.Partition, p.PartitionMaxBytes = index, []int32{13_000, mib}[i%2]
				asked.Partitions = append(asked.Partitions, p)
			}
			request := kmsg.NewPtrFetchRequest()
			request.Version, request.MaxBytes, request.SessionEpoch, request.Topics = 12, 50*mib, -1, []kmsg.FetchRequestTopic{asked}
			_, err := conn.Send(request)
			if err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(5*h.Patience))); err != nil {
				return err
			}
		}
		return onEach(conns, func(_ int, conn *h.Conn) error {
			_, err := conn.Read(make([]byte, 1))
			return unlessClosed(err)
		})
	}
}

// producerFlood writes one batch with each of many producer IDs. An idempotent and a transactional
// producer that were silent throughout must still have their resent batches recognised.
func producerFlood(s *siege) func() error {
	const partitions, perRequest = 4, 1000
	topic, ctx := s.CreateTopic(s.t, partitions), h.Context(s.t)
	transactional := s.Client(s.t, kgo.TransactionalID(topic), kgo.TransactionTimeout(15*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(s.t, transactional.BeginTransaction())
	idempotent := s.Client(s.t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var resent []*kmsg.ProduceRequest
	for _, client := range []*kgo.Client{idempotent, transactional} {
		record, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic}).First()
		require.NoError(s.t, err)
		batch := h.Values("").From(record.ProducerID, record.ProducerEpoch, 0)
		request := produceRequest(topic, 1, batch.Bytes())
		if client == transactional {
			request = produceRequest(topic, 1, batch.Transactional().Bytes())
			request.TransactionID = &topic
		}
		resent = append(resent, request)
	}
	conns, total := s.connect(2), int64(sized(500_000, 5_000_000))
	return func() error {
		var next, stored atomic.Int64
		err := onEach(conns, func(_ int, conn *h.Conn) error {
			batch, batches := h.Values("x"), make([][]byte, perRequest)
			for end := next.Add(perRequest); end <= total; end = next.Add(perRequest) {
				for i := range batches {
					batches[i] = batch.From(1<<32+end+int64(i), 0, 0).Bytes()
				}
				reply, err := conn.RoundTrip(produceRequest(topic, partitions, batches...))
				if err != nil {
					return err
				}
				for _, result := range reply.(*kmsg.ProduceResponse).Topics[0].Partitions {
					if err := kerr.ErrorForCode(result.ErrorCode); err == nil {
						stored.Add(1)
					} else if !kerr.IsRetriable(err) {
						return err
					}
				}
			}
			return nil
		})
		if err != nil || stored.Load() < 100_000 {
			return errors.Join(err, fmt.Errorf("%d producer IDs were taken", stored.Load()))
		}
		for offset, request := range resent {
			reply, err := conns[0].RoundTrip(request)
			if err != nil {
				return err
			}
			if result := reply.(*kmsg.ProduceResponse).Topics[0].Partitions[0]; result.ErrorCode != 0 || result.BaseOffset != int64(offset) {
				return fmt.Errorf("the batch at offset %d was resent, and got %+v", offset, result)
			}
		}
		return transactional.EndTransaction(s.t.Context(), kgo.TryCommit)
	}
}
