// Package terminal prints for people: tables, JSON, progress and questions. Whatever a cluster or a
// record holds stays text, and never becomes a command to the terminal.
package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether a reader or writer is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// acts reports whether a terminal would obey r, or let it reorder the text around it.
func acts(r rune) bool {
	return r < ' ' || r >= 0x7f && (unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

// Line spells out control characters and invalid bytes, as in \x1b, so that text takes one line.
func Line(text string) string { return string(appendSafe(nil, []byte(text), false)) }

// AppendText is Line for text that may hold newlines and tabs.
func AppendText(dst, text []byte) []byte { return appendSafe(dst, text, true) }

func appendSafe(dst, text []byte, keepLayout bool) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch invalid := r == utf8.RuneError && size == 1; {
		case !invalid && !acts(r), keepLayout && (r == '\n' || r == '\t'):
			dst = append(dst, text[:size]...)
		case size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
		text = text[size:]
	}
	return dst
}

// AppendJSON copies encoded JSON, with escapes for the control characters that JSON lets stand.
func AppendJSON(dst, encoded []byte) []byte {
	for {
		at := bytes.IndexFunc(encoded, func(r rune) bool { return r >= 0x7f && acts(r) })
		if at < 0 {
			return append(dst, encoded...)
		}
		r, size := utf8.DecodeRune(encoded[at:])
		dst, encoded = fmt.Appendf(append(dst, encoded[:at]...), `\u%04x`, r), encoded[at+size:]
	}
}

// JSON prints one indented value.
func JSON(w io.Writer, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(AppendJSON(nil, encoded.Bytes()))
	return err
}
