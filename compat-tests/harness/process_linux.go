package harness

import "syscall"

// childAttributes has the kernel kill a child when the thread that started it ends.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
