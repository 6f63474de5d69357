package terminal

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	gap = 2
	// widestColumn keeps one long cell from padding every row to its length.
	widestColumn = 120
)

// Table aligns columns by the width that their text takes on a terminal.
type Table struct {
	rows   [][]string
	widths []int
}

// NewTable starts a table, which has no heading if no column is named.
func NewTable(columns ...string) *Table {
	t := new(Table)
	if len(columns) > 0 {
		t.add(columns)
	}
	return t
}

// Row adds a row. A list of IDs is joined by commas, and an empty cell shows as "-", so that awk counts it.
func (t *Table) Row(cells ...any) *Table {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if ids, ok := cell.([]int32); ok {
			cell = IDs(ids)
		}
		if row[i] = Line(fmt.Sprint(cell)); row[i] == "" {
			row[i] = "-"
		}
	}
	t.add(row)
	return t
}

func (t *Table) add(row []string) {
	for i, cell := range row {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(cell), widestColumn))
	}
	t.rows = append(t.rows, row)
}

// Print writes the tables, with an empty line between them.
func Print(w io.Writer, tables ...*Table) error {
	out := bufio.NewWriter(w)
	for n, t := range tables {
		if n > 0 {
			fmt.Fprintln(out)
		}
		for _, row := range t.rows {
			for i, cell := range row[:len(row)-1] {
				fmt.Fprint(out, cell, strings.Repeat(" ", max(t.widths[i]-uniseg.StringWidth(cell), 0)+gap))
			}
			fmt.Fprintln(out, row[len(row)-1])
		}
	}
	return out.Flush() // it reports the first failed write
}

// IDs joins brokers' or partitions' numbers by commas.
func IDs(ids []int32) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}

// Count writes a number with its noun, as in "1 record" and "3 records".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
