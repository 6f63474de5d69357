//go:build lint

// Package programs holds the Java, Python, JavaScript and Go clients that the suites run.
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

func TestJavaScriptPassesESLint(t *testing.T) {
	modules, err := h.NodeModules()
	require.NoError(t, err)
	eslint := h.JavaScript(filepath.Join(modules, ".bin", "eslint"), "--max-warnings", "0",
		"--config", h.Path("programs", "javascript", "eslint.config.js"), "console", "compat-tests/programs/javascript")
	eslint.Dir = h.Path("..")
	h.Run(t, eslint)
}
