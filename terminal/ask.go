package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Why Confirm did not get a yes.
var (
	ErrNobodyToAsk = errors.New("standard input is not a terminal, so nobody can confirm this; add --yes")
	ErrDeclined    = errors.New("nothing was changed")
)

// Confirm returns nil only if a person answers yes.
func Confirm(ctx context.Context, in io.Reader, out io.Writer, question string) error {
	if !Is(in) {
		return ErrNobodyToAsk
	}
	fmt.Fprintf(out, "%s [y/N] ", Line(question))
	answer, err := unlessCancelled(ctx, func() (string, error) { return bufio.NewReader(in).ReadString('\n') })
	if err != nil {
		fmt.Fprintln(out)
	} else if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
		return nil
	}
	return ErrDeclined
}

// AskSecret reads a line from a terminal without showing it.
func AskSecret(ctx context.Context, in *os.File, out io.Writer, prompt string) (_ string, err error) {
	fd := int(in.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, term.Restore(fd, state)) }() // an interrupt would leave the echo off
	fmt.Fprint(out, Line(prompt))
	defer fmt.Fprintln(out)
	return unlessCancelled(ctx, func() (string, error) {
		secret, err := term.ReadPassword(fd)
		return string(secret), err
	})
}

// unlessCancelled leaves read behind when ctx ends, since nothing interrupts a read of a terminal.
func unlessCancelled(ctx context.Context, read func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := read()
		done <- result{text, err}
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
