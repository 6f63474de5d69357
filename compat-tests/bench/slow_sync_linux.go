package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// holdSyncsCommand makes the benchmark the process that a wrapped broker's syncs wait for.
const holdSyncsCommand = "hold-syncs"

// init runs on the first thread, which alone keeps the signal that ends it with the benchmark.
func init() {
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[1] == delaySyncsCommand:
		err = execWithSyncsHeld(os.Args[2:])
	case len(os.Args) == 2 && os.Args[1] == holdSyncsCommand:
		err = holdSyncs(3)
	default:
		return
	}
	fmt.Fprintln(os.Stderr, "bench: delaying syncs:", err)
	os.Exit(1)
}

// execWithSyncsHeld becomes the command, under a seccomp filter that hands its syncs to another process.
// Every other system call runs at full speed.
func execWithSyncsHeld(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	calls := []uint32{unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNCFS, unix.SYS_MSYNC}
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, call := range calls {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: uint8(len(calls) - i)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Some kernels would otherwise turn on a mitigation that slows the whole process.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(program))) // x/sys has no wrapper
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	holder := exec.Command("/proc/self/exe", holdSyncsCommand)
	holder.ExtraFiles, holder.Stderr = []*os.File{os.NewFile(listener, "syncs")}, os.Stderr
	holder.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := holder.Start(); err != nil {
		return err
	}
	return syscall.Exec(path, command, os.Environ()) // the benchmark's own command line
}

// holdSyncs lets each sync go on syncDelay after it was called. Any number may be waiting at once.
func holdSyncs(listener uintptr) error {
	type call struct {
		id  uint64
		due time.Time
	}
	ioctl := func(request uintptr, argument unsafe.Pointer) syscall.Errno {
		for {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, request, uintptr(argument)); errno != unix.EINTR {
				return errno
			}
		}
	}
	held, failed := make(chan call, 1024), make(chan error)
	// ENOENT means that a signal interrupted the call, which then comes again.
	check := func(errno syscall.Errno) {
		if errno != 0 && !errors.Is(errno, unix.ENOENT) {
			failed <- errno
		}
	}
	go func() {
		for {
			var notice struct { // seccomp_notif
				id uint64
				_  [72]byte
			}
			errno := ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&notice)) // the kernel's layout
			if check(errno); errno == 0 {
				held <- call{notice.id, time.Now().Add(syncDelay)}
			}
		}
	}()
	go func() {
		for c := range held {
			sleepUntil(c.due)
			reply := struct { // seccomp_notif_resp
				id    uint64
				_     [12]byte
				flags uint32
			}{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			check(ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply))) // the kernel's layout
		}
	}()
	return <-failed
}
