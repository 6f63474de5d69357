package pipe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// jsonRecord is a record on one line. Bytes that are not UTF-8 go in the Base64 field in place of the
// plain one, so nothing is lost. T is text when writing, and any JSON when reading.
type jsonRecord[T any] struct {
	Topic       string          `json:"topic"`
	Partition   *int32          `json:"partition"`
	Offset      int64           `json:"offset"`
	Timestamp   *int64          `json:"timestamp"`
	Key         T               `json:"key,omitzero"`
	KeyBase64   []byte          `json:"keyBase64,omitempty"`
	Value       T               `json:"value,omitzero"`
	ValueBase64 []byte          `json:"valueBase64,omitempty"`
	Headers     []jsonHeader[T] `json:"headers,omitempty"`
}

type jsonHeader[T any] struct {
	Key         string `json:"key"`
	Value       T      `json:"value,omitzero"`
	ValueBase64 []byte `json:"valueBase64,omitempty"`
}

// text is written as a string or as null, and left out if it is a nil pointer itself.
type text = **string

func spell(raw []byte) (plain text, binary []byte) {
	switch {
	case raw == nil:
		return new(*string), nil
	case utf8.Valid(raw):
		return new(new(string(raw))), nil
	}
	return nil, raw
}

func jsonOf(r *kgo.Record) jsonRecord[text] {
	j := jsonRecord[text]{Topic: r.Topic, Partition: &r.Partition, Offset: r.Offset, Timestamp: new(r.Timestamp.UnixMilli())}
	j.Key, j.KeyBase64 = spell(r.Key)
	j.Value, j.ValueBase64 = spell(r.Value)
	for _, h := range r.Headers {
		header := jsonHeader[text]{Key: h.Key}
		header.Value, header.ValueBase64 = spell(h.Value)
		j.Headers = append(j.Headers, header)
	}
	return j
}

// decodeJSON is strict, because a line of some other JSON would otherwise pass for a tombstone.
func decodeJSON(line []byte, record *kgo.Record) (err error) {
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return errBlank
	}
	var j jsonRecord[json.RawMessage]
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&j); {
	case err != nil:
		return fmt.Errorf(`%w; --json wants lines like {"key":"k","value":"v"}, and without it each line is a value`, err)
	case decoder.InputOffset() < int64(len(line)):
		return errors.New("more follows its JSON object; give each its own line")
	case !utf8.Valid(line):
		return errors.New("it is not UTF-8; put other bytes in keyBase64 or valueBase64")
	case j.Value == nil && j.ValueBase64 == nil:
		return errors.New(`it has no "value"; write null for a tombstone`)
	}
	read := func(plain json.RawMessage, binary []byte) []byte {
		raw, failure := unspell(plain, binary)
		err = cmp.Or(err, failure)
		return raw
	}
	record.Key, record.Value = read(j.Key, j.KeyBase64), read(j.Value, j.ValueBase64)
	for _, h := range j.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Key, Value: read(h.Value, h.ValueBase64)})
	}
	if j.Timestamp != nil {
		record.Timestamp = time.UnixMilli(*j.Timestamp)
	}
	if j.Partition != nil {
		record.Partition = *j.Partition
	}
	return err
}

// unspell takes a string's contents, and any other JSON as it is written.
func unspell(plain json.RawMessage, binary []byte) ([]byte, error) {
	switch {
	case plain == nil:
		return binary, nil
	case binary != nil:
		return nil, errors.New("it gives a field both plainly and in Base64")
	case string(plain) == "null":
		return nil, nil
	case plain[0] != '"':
		return plain, nil
	}
	var contents string
	err := json.Unmarshal(plain, &contents)
	return append([]byte{}, contents...), err
}
