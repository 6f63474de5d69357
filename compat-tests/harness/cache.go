package harness

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// Cached returns a folder that fill has populated. The folder is named for the contents of the
// input files, so fill runs again only when they change, and in one process at a time.
func Cached(name string, inputs []string, fill func(dir string) error) (_ string, err error) {
	hash := sha256.New()
	for _, input := range inputs {
		content, err := os.ReadFile(input)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	root, err := filepath.Abs(cmp.Or(os.Getenv("COMPAT_CACHE"), Path("..", ".cache")))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}
	dir := filepath.Join(root, fmt.Sprintf("%s-%x", name, hash.Sum(nil)[:6]))
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return dir, nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("preparing %s: %w", name, err)
	}
	return dir, os.WriteFile(complete, nil, 0o644)
}

// mavenJars fetches the dependencies of a pom and returns a class path that holds them.
func mavenJars(name, pom string) (string, error) {
	dir, err := Cached(name, []string{pom}, func(dir string) error {
		_, err := Output(exec.Command("mvn", "--batch-mode", "--quiet", "--file", pom, "-DoutputDirectory="+dir,
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"))
		return err
	})
	return filepath.Join(dir, "*"), err
}

// kafkaClassPath holds Apache Kafka's broker, clients, tools, Streams and Connect.
var kafkaClassPath = sync.OnceValues(func() (string, error) { return mavenJars("kafka", Path("pom.xml")) })

// PythonBinary is an interpreter that has the packages of requirements.txt.
var PythonBinary = sync.OnceValues(func() (string, error) {
	requirements := Path("requirements.txt")
	dir, err := Cached("python", []string{requirements}, func(dir string) error {
		if _, err := Output(exec.Command("python3", "-m", "venv", dir)); err != nil {
			return err
		}
		_, err := Output(exec.Command(filepath.Join(dir, "bin", "pip"), "install", "--quiet", "-r", requirements))
		return err
	})
	return filepath.Join(dir, "bin", "python"), err
})

// WeirBinary is the file that COMPAT_WEIR names, or else bin/weir brought up to date.
var WeirBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("COMPAT_WEIR"); path != "" {
		return path, nil
	}
	_, err := Output(exec.Command("make", "-C", Path(".."), "build"))
	return Path("..", "bin", "weir"), err
})
