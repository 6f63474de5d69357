//go:build !linux

package harness

import "syscall"

// childAttributes leaves a child in our process group, so an interrupt at the terminal ends it too.
func childAttributes() *syscall.SysProcAttr { return nil }
