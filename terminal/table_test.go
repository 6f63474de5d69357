package terminal

import (
	"strings"
	"testing"
)

func TestTablesAlignWhatTheTerminalShows(t *testing.T) {
	var out strings.Builder
	table := NewTable("NAME", "IDS").Row("注文", []int32{1, 2}).Row("a\tb\n\xff", "").Row("e\u0301\u2066", 3)
	if err := Print(&out, table); err != nil {
		t.Fatal(err)
	}
	want := "NAME            IDS\n注文            1,2\n" + `a\x09b\x0a\xff  -` + "\ne\u0301" + `\u2066         3` + "\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
