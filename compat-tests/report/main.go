// Command report runs go test with the given arguments, shows failures as they happen, and ends
// with tables of what passed by API version, by client and by suite.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "compatibility suites:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	test := exec.Command("go", append([]string{"test", "-json", "-count=1"}, args...)...)
	test.Stderr = os.Stderr
	events, err := test.StdoutPipe()
	if err != nil {
		return err
	}
	if err := test.Start(); err != nil {
		return err
	}
	results, err := collect(events, os.Stdout)
	if err != nil {
		err = errors.Join(err, test.Process.Kill())
	}
	return errors.Join(err, test.Wait(), summarize(results, os.Stdout))
}
