//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	outerNamespaceVariable = "CHAOS_OUTER_NAMESPACE"
	bridge                 = "bridge0"
	clientsAddress         = "10.77.0.100"
	clientPort             = "9092"
	controllerPort         = "9093"
)

// sandbox is a network namespace and a mount namespace that hold this process, its bridge and its
// mounts. The kernel removes them, and all that is in them, when the run ends in any way.
type sandbox struct{ dir string }

// enterSandbox starts the program again inside new namespaces, and returns there.
func enterSandbox(scenario string) (*sandbox, error) {
	namespace, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return nil, err
	}
	if outer := os.Getenv(outerNamespaceVariable); outer == "" || outer == namespace {
		return nil, unshare(namespace)
	}
	dir, err := filepath.Abs(filepath.Join(*outputRoot, scenario+time.Now().Format("-20060102-150405")))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return &sandbox{dir}, configureLinks(nil, "link set lo up", "link add "+bridge+" type bridge",
		"address add "+clientsAddress+"/24 dev "+bridge, "link set "+bridge+" up")
}

// unshare returns only if it fails.
func unshare(namespace string) error {
	if os.Geteuid() != 0 {
		return errors.New("making network namespaces and filesystems needs root")
	}
	// Nothing can be downloaded from inside.
	weir, buildErr := h.WeirBinary()
	_, pythonErr := h.PythonBinary()
	self, selfErr := os.Executable()
	tool, toolErr := exec.LookPath("unshare")
	if err := errors.Join(buildErr, pythonErr, selfErr, toolErr); err != nil {
		return err
	}
	if err := errors.Join(os.Setenv(outerNamespaceVariable, namespace), os.Setenv("COMPAT_WEIR", weir), os.Setenv("NO_PROXY", "*")); err != nil {
		return err
	}
	return syscall.Exec(tool, slices.Concat([]string{tool, "--net", "--mount", self}, os.Args[1:]), os.Environ())
}

// host is a node's own network namespace, on the sandbox's bridge.
type host struct {
	address   string
	namespace string // the file that keeps it alive
}

func addressOf(id int32) string { return fmt.Sprint("10.77.0.", id) }

func (s *sandbox) addHost(id int32) (host, error) {
	made := host{addressOf(id), filepath.Join(s.dir, fmt.Sprint("net", id))}
	if err := os.WriteFile(made.namespace, nil, 0o600); err != nil {
		return made, err
	}
	if err := execute("unshare", "--net="+made.namespace, "true"); err != nil {
		return made, err
	}
	link := fmt.Sprint("node", id)
	if err := execute("ip", "link", "add", link, "master", bridge, "up", "type", "veth", "peer", "name", "eth0", "netns", made.namespace); err != nil {
		return made, err
	}
	return made, configureLinks(made.prefix(), "link set lo up", "address add "+made.address+"/24 dev eth0", "link set eth0 up")
}

// prefix runs the command that follows it on the host, as the same process.
func (o host) prefix() []string { return []string{"nsenter", "--net=" + o.namespace} }

// filter adds a rule for the packets that reach the host, and returns what removes it.
func (o host) filter(rule string) (remove func() error, err error) {
	change := func(action string) error {
		return execute(slices.Concat(o.prefix(), []string{"iptables", "--wait", action, "INPUT", "-i", "eth0"}, strings.Fields(rule))...)
	}
	return func() error { return change("-D") }, change("-A")
}

func configureLinks(prefix []string, commands ...string) error {
	args := append(prefix, "ip", "-batch", "-")
	_, err := h.Output(h.WithInput(exec.Command(args[0], args[1:]...), strings.Join(commands, "\n")+"\n"))
	return err
}

func execute(args ...string) error {
	_, err := h.Output(exec.Command(args[0], args[1:]...))
	return err
}
