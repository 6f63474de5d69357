package pipe

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kgo"
)

func decodeAll(in Input, r io.Reader) (out string) {
	show := func(raw []byte) string {
		if raw == nil {
			return "nil"
		}
		return fmt.Sprintf("%q", raw)
	}
	for d := newDecoder(in, r, 1<<20); ; {
		var record kgo.Record
		switch err := d.next(&record, new(parcel)); {
		case errors.Is(err, errBlank):
		case err != nil:
			return out + err.Error()
		case record.Key != nil:
			out += show(record.Key) + "=" + show(record.Value) + " "
		default:
			out += show(record.Value) + " "
		}
	}
}

func TestStreamsBecomeRecords(t *testing.T) {
	for _, c := range []struct {
		in           Input
		stream, want string
	}{
		{Input{}, "", "EOF"},
		{Input{}, "\na\n\n b", `"" "a" "" " b" EOF`},
		{Input{}, "\ufeffa\r\nb\r\n", `"a" "b" EOF`},
		{Input{}, "\xff\xfea\x00\r\x00\n\x00", `"a" EOF`},
		{Input{}, "😀\xff\n", `"😀\xff" EOF`},
		{Input{}, "a\n" + strings.Repeat("x", 2<<20), `"a" it does not fit`},
		{Input{Delimiter: []byte("\n")}, "\ufeffa\r\n", `"\ufeffa\r" EOF`},
		{Input{Delimiter: []byte("--")}, "a-b----c-", `"a-b" "" "c-" EOF`},
		{Input{Whole: true}, "a\nb\n", `"a\nb\n" EOF`},
		{Input{Whole: true}, "", `"" EOF`},
		{Input{KeySeparator: []byte(":")}, "k:a:b\n:\nbare", `"k"="a:b" ""="" it has no key separator`},
		{Input{JSON: true}, "{\"key\":7,\"value\":{\"a\": 1.0}}\n\n{\"value\":null}", `"7"="{\"a\": 1.0}" nil EOF`},
		{Input{JSON: true}, `{"key":"k"}`, `it has no "value"`},
		{Input{JSON: true}, `{"value":1}{"value":2}`, "more follows"},
		{Input{JSON: true}, "{\"value\":\"\xff\"}", "it is not UTF-8"},
	} {
		for _, r := range []io.Reader{strings.NewReader(c.stream), iotest.OneByteReader(strings.NewReader(c.stream))} {
			if got := decodeAll(c.in, r); !strings.HasPrefix(got, c.want) {
				t.Errorf("%+v of %.40q: got %.80s, want %s", c.in, c.stream, got, c.want)
			}
		}
	}
}

func TestAFailedReadYieldsNoHalfRecord(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(errors.New("bad sector")))
	if got := decodeAll(Input{}, broken); got != `"whole" bad sector` {
		t.Error(got)
	}
}
