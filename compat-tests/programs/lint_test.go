//go:build lint

// Package programs holds the Java and Python clients that the suites run.
package programs

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestJavaCompilesWithoutWarnings(t *testing.T) {
	_, err := h.JavaClasses()
	require.NoError(t, err)
}

func TestPythonPassesRuffAndMypy(t *testing.T) {
	python, err := h.PythonBinary()
	require.NoError(t, err)
	for _, check := range [][]string{
		{"ruff", "check", "--no-cache"},
		{"ruff", "format", "--diff", "--no-cache"},
		{"mypy", "--cache-dir", t.TempDir()},
	} {
		cmd := exec.Command(filepath.Join(filepath.Dir(python), check[0]), check[1:]...)
		cmd.Dir = h.Path()
		h.Run(t, cmd)
	}
}
