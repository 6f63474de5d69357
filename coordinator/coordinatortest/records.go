package coordinatortest

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// Dump returns the log's keys and values, each after its length. No checksum covers them, so a
// fuzzer's changes reach the machine.
func (l *Log) Dump() (dump []byte, err error) {
	_, end := l.Bounds()
	err = l.Scan(0, end, func(batch protocol.Batch) error {
		return batch.EachRecord(func(r protocol.Record) error {
			dump = kbin.AppendVarintBytes(kbin.AppendVarintBytes(dump, r.Key), r.Value)
			return nil
		})
	})
	return dump, err
}

// Restore starts a new epoch on a log of as many records as can be read from a Dump.
func (h *Harness[M]) Restore(dump []byte) error {
	h.Log = NewLog()
	var builder protocol.BatchBuilder
	for r := (kbin.Reader{Src: dump}); len(r.Src) > 0; {
		builder.Reset(protocol.BatchHeader{ProducerID: -1})
		if builder.Add(h.Now.UnixMilli(), r.VarintBytes(), r.VarintBytes()); !r.Ok() {
			break
		}
		if _, err := h.Log.Append(builder.Finish(), producers.FromCoordinator, 0); err != nil {
			return err
		}
	}
	h.Reload()
	return h.Do(func(M) error { return nil })
}
