//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// disk is an ext4 filesystem on a Device.
type disk struct {
	path          string // where it is mounted
	image, served string
	process       *h.Process
	device        *rpc.Client
	mounted       bool
}

func newDisk(path string) (*disk, error) {
	d := &disk{path: path, image: path + ".img", served: path + ".device"}
	if err := errors.Join(os.Mkdir(d.path, 0o755), os.Mkdir(d.served, 0o755)); err != nil {
		return nil, err
	}
	size := fmt.Sprint(diskBytes>>10, "k")
	if err := execute("mkfs.ext4", "-q", "-b", fmt.Sprint(blockBytes), "-m", "0", "-N", "16384", "-E", "lazy_itable_init=0", d.image, size); err != nil {
		return nil, err
	}
	sockets, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(sockets[1]), "device")
	cmd := exec.Command("/proc/self/exe", deviceCommand, d.image, d.served)
	cmd.Stdin, cmd.Stderr, cmd.Env = theirs, os.Stderr, append(os.Environ(), "GOMAXPROCS=1")
	d.device = rpc.NewClient(os.NewFile(uintptr(sockets[0]), "device"))
	d.process, err = h.Spawn(cmd)
	if err := errors.Join(err, theirs.Close()); err != nil {
		return nil, err
	}
	if err := d.set(Condition{}); err != nil {
		return nil, fmt.Errorf("serving a disk through FUSE: %w", err)
	}
	return d, d.mount()
}

func (d *disk) mount() error {
	err := execute("mount", "--no-mtab", "-t", "ext4", "-o", "loop,noatime", filepath.Join(d.served, deviceFile), d.path)
	d.mounted = err == nil
	return err
}

// unmount waits, because a child that is being started holds copies of this process's descriptors.
func (d *disk) unmount() error {
	if !d.mounted {
		return nil
	}
	err := await(context.Background(), d.path+" to be unmounted", func(context.Context) error { return syscall.Unmount(d.path, 0) })
	d.mounted = err != nil
	return err
}

func (d *disk) call(method string, argument any) error {
	return d.device.Call("Device."+method, argument, new(bool))
}

func (d *disk) set(condition Condition) error { return d.call("Set", condition) }

// cyclePower loses a part of what was not flushed. stopUser runs once the power is off.
func (d *disk) cyclePower(seed uint64, stopUser func() error) error {
	return inOrder(func() error { return d.call("CutPower", seed) }, func() error { return d.set(Condition{}) },
		stopUser, d.unmount, func() error { return d.call("RestorePower", true) }, d.mount,
		d.removeFiller) // The cut may have undone its last removal.
}

// fill takes all but spare bytes of the free space.
func (d *disk) fill(spare int64) error {
	filler, err := os.Create(d.fillerPath())
	if err != nil {
		return err
	}
	if err = syscall.Fallocate(int(filler.Fd()), 0, 0, diskBytes); errors.Is(err, syscall.ENOSPC) {
		var taken os.FileInfo
		if taken, err = filler.Stat(); err == nil {
			err = filler.Truncate(max(taken.Size()-spare, 0))
		}
	}
	return errors.Join(err, filler.Close())
}

func (d *disk) fillerPath() string  { return filepath.Join(d.path, "filler") }
func (d *disk) removeFiller() error { return os.RemoveAll(d.fillerPath()) }

// close needs the disk's user to have exited.
func (d *disk) close() error { return errors.Join(d.unmount(), d.process.Kill()) }
