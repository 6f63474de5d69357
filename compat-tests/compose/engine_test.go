//go:build compose

// Package compose tests the Dockerfile and compose files on a real Docker engine.
package compose

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/compat-tests/harness"
)

// privateDirVariable holds the folder of a private engine, in the copy of this program that runs inside its namespaces.
const privateDirVariable = "COMPOSE_TEST_PRIVATE_DIR"

// TestMain uses the engine that the docker command reaches. If there is none, it starts a private one.
func TestMain(m *testing.M) {
	runTests := func() error {
		if m.Run() != 0 {
			return errors.New("tests failed")
		}
		return nil
	}
	var err error
	if dir := os.Getenv(privateDirVariable); dir != "" {
		err = withPrivateEngine(dir, runTests)
	} else if engineAnswers() == nil {
		err = runTests()
	} else {
		err = rerunInNamespaces()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func engineAnswers() error { return run("docker", "version") }

func run(name string, args ...string) error {
	_, err := harness.Output(exec.Command(name, args...))
	return err
}

// rerunInNamespaces runs this program again with its own network, mounts and processes, so that the engine
// touches neither the machine's firewall nor its ports, and nothing outlives the tests.
func rerunInNamespaces() (err error) {
	for _, tool := range []string{"docker", "dockerd", "iptables", "ip", "unshare", "busybox"} {
		if _, err := exec.LookPath(tool); err != nil || os.Geteuid() != 0 {
			return errors.New("no Docker engine answers. Start one, or run as root with Debian's docker.io, iptables, iproute2 and busybox-static so that the tests can start their own")
		}
	}
	dir, err := os.MkdirTemp("", "weir-engine")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// Nothing can be downloaded inside.
	_, compileErr := compileKafkaModule()
	if err := errors.Join(prepareGoImage(), compileErr); err != nil {
		return err
	}
	cmd := exec.Command("unshare", append([]string{"--net", "--mount", "--pid", "--kill-child", "--mount-proc"}, os.Args...)...)
	cmd.Env = append(os.Environ(), privateDirVariable+"="+dir, "DOCKER_HOST=unix://"+filepath.Join(dir, "docker.sock"),
		"DOCKER_CONTEXT=", "DOCKER_BUILDKIT=0", "GO_IMAGE="+standInImage, "BASE_IMAGE="+standInBase)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	inner, err := harness.Spawn(cmd)
	if err != nil {
		return err
	}
	return inner.Wait(20 * harness.Patience)
}

func withPrivateEngine(dir string, runTests func() error) (err error) {
	// A fresh /run keeps the engine from adopting the machine's containerd.
	if err := errors.Join(run("ip", "link", "set", "lo", "up"), run("mount", "-t", "tmpfs", "tmpfs", "/run")); err != nil {
		return err
	}
	engine, err := harness.Spawn(exec.Command("dockerd", "--data-root", filepath.Join(dir, "data"), "--host", os.Getenv("DOCKER_HOST")))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Stop()) }()
	if err := harness.Poll(harness.Patience, engineAnswers); err != nil {
		return fmt.Errorf("starting dockerd: %w\n%s", err, engine.Stderr())
	}
	if err := errors.Join(importGoImage(), importBaseImage(filepath.Join(dir, "base"))); err != nil {
		return err
	}
	return runTests()
}

// standInImage replaces the Dockerfile's Go image on a private engine, which reaches no registry.
// It holds this machine's Go, a busybox, and warm module and build caches.
const standInImage = "weir-test-go"

func standInRoot() (string, error) {
	return harness.Cached("go-image", nil, func(root string) error {
		busybox, err := exec.LookPath("busybox")
		if err != nil {
			return err
		}
		const script = `cd "$1" && mkdir -p bin tmp etc/ssl/certs && cp "$2" bin/busybox && cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ &&
			for tool in sh mkdir chown chmod cp; do ln -s busybox bin/$tool; done`
		return run("sh", "-c", script, "sh", root, busybox)
	})
}

func prepareGoImage() error {
	root, err := standInRoot()
	if err != nil {
		return err
	}
	for _, args := range [][]string{{"mod", "download", "-modcacherw"}, {"build", "-trimpath", "-o", os.DevNull, "./cmd/weir"}} {
		cmd := exec.Command("go", args...)
		cmd.Dir = harness.Path("..")
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOMODCACHE="+filepath.Join(root, "modules"), "GOCACHE="+filepath.Join(root, "builds"))
		if _, err := harness.Output(cmd); err != nil {
			return err
		}
	}
	return nil
}

func importGoImage() error {
	root, err := standInRoot()
	if err != nil {
		return err
	}
	goroot, err := harness.Output(exec.Command("go", "env", "GOROOT"))
	if err != nil {
		return err
	}
	goroot = strings.TrimSpace(goroot)
	settings := "ENV PATH=/bin:" + goroot + "/bin GOMODCACHE=/modules GOCACHE=/builds GOPROXY=off GOTOOLCHAIN=local"
	const script = `tar -c -C "$1" . -C / "./$2/" | docker import --change "$3" - "$4"`
	return run("bash", "-o", "pipefail", "-c", script, "bash", root, strings.TrimPrefix(goroot, "/"), settings, standInImage)
}

// standInBase replaces the Dockerfile's BusyBox image with this machine's busybox.
const standInBase = "weir-test-base"

func importBaseImage(root string) error {
	const script = `mkdir -p "$1/bin" && cd "$1" && cp "$(command -v busybox)" bin/ && bin/busybox --install bin && tar -c . | docker import - "$2"`
	return run("bash", "-o", "pipefail", "-c", script, "bash", root, standInBase)
}
