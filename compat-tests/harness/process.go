package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// commandLimit bounds a command that should end by itself. It allows for a first download.
const commandLimit = 10 * time.Minute

// Process is a running or finished child.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	done           chan struct{}
	exit           error // set before done is closed
}

// Spawn starts a command and captures whichever of its outputs the caller has not directed.
func Spawn(cmd *exec.Cmd) (*Process, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.SysProcAttr = childAttributes()
	cmd.WaitDelay = 5 * time.Second
	started := make(chan error)
	go func() {
		// The child dies with this thread, so the thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.exit = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Output runs a command to its end and returns its standard output. An error carries both outputs.
func Output(cmd *exec.Cmd) (string, error) {
	p, err := Spawn(cmd)
	if err != nil {
		return "", err
	}
	if err := p.Wait(commandLimit); err != nil {
		return p.Stdout(), fmt.Errorf("%w\n%s", err, p.report())
	}
	return p.Stdout(), nil
}

// Run runs a command that must succeed and returns its standard output.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	p := Background(t, cmd)
	require.NoError(t, p.Wait(2*Patience))
	return p.Stdout()
}

// Background starts a command that lasts at most as long as the test. A failed test shows its output.
func Background(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, p.Kill())
		if t.Failed() {
			t.Log(p.report())
		}
	})
	return p
}

// PID is the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Lines returns the complete lines of standard output so far.
func (p *Process) Lines() []string {
	lines := strings.Split(p.Stdout(), "\n")
	return lines[:len(lines)-1]
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait returns how the process exited. It kills one that outlasts the limit.
func (p *Process) Wait(limit time.Duration) error {
	select {
	case <-p.done:
		return p.exit
	case <-time.After(limit):
		return errors.Join(fmt.Errorf("still running after %v", limit), p.Kill())
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) error {
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Stop sends SIGTERM and waits. Any exit status but zero, or the JVM's answer to SIGTERM, is an error.
func (p *Process) Stop() error {
	if err := errors.Join(p.Signal(syscall.SIGTERM), p.Thaw()); err != nil {
		return err
	}
	err := p.Wait(Patience)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 128+int(syscall.SIGTERM) {
		return nil
	}
	return err
}

// Kill sends SIGKILL and waits until the process is gone.
func (p *Process) Kill() error {
	if err := p.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.done
	return nil
}

// Freeze suspends the process. Its sockets stay open.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

func (p *Process) report() string {
	return fmt.Sprintf("%s\nstdout:\n%s\nstderr:\n%s", p.cmd, tail(p.Stdout()), tail(p.Stderr()))
}

// tail keeps as much of an output as a failure report can usefully show.
func tail(output string) string {
	const limit = 6000
	if len(output) <= limit {
		return output
	}
	return "..." + output[len(output)-limit:]
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
