//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/rpc"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

const (
	deviceCommand = "serve-device"
	deviceFile    = "device"
	blockBytes    = 4096
	diskBytes     = 1 << 30
)

// Condition is how a device treats requests. The zero value is a healthy device.
type Condition struct {
	Hung       bool
	Failing    bool
	FlushDelay time.Duration
}

// Device is a disk with a volatile write cache, served through FUSE as the one file behind a loop
// device. It has a process of its own, which never waits for a disk that it serves. So it can always
// die, and its death ends every hang.
type Device struct {
	fs.Inode
	image *os.File

	mu        sync.Mutex
	changed   sync.Cond
	condition Condition
	// flushed holds what was in each block that has been written since the last flush.
	flushed   map[int64][]byte
	powerless bool
}

// serveDevice takes calls on its standard input, a socket, until that closes.
func serveDevice(imagePath, mountPoint string) error {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP) // The run unmounts first.
	image, err := os.OpenFile(imagePath, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	d := &Device{image: image, flushed: map[int64][]byte{}}
	d.changed.L = &d.mu
	root := &fs.Inode{}
	_, err = fs.Mount(mountPoint, root, &fs.Options{
		MountOptions: fuse.MountOptions{DirectMountStrict: true, MaxWrite: 1 << 20, DisableXAttrs: true},
		AttrTimeout:  new(time.Hour),
		OnAdd: func(ctx context.Context) {
			root.AddChild(deviceFile, root.NewPersistentInode(ctx, d, fs.StableAttr{}), false)
		},
	})
	if err := errors.Join(err, rpc.Register(d)); err != nil {
		return err
	}
	rpc.ServeConn(os.Stdin)
	return nil
}

// Set changes the device's condition.
func (d *Device) Set(condition Condition, _ *bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.condition = condition
	d.changed.Broadcast()
	return nil
}

// CutPower chooses the unflushed blocks that survive. The device goes on working, so that its
// filesystem can be unmounted, but RestorePower undoes all else.
func (d *Device) CutPower(seed uint64, _ *bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	random := rand.New(rand.NewPCG(seed, 0))
	for _, block := range slices.Sorted(maps.Keys(d.flushed)) {
		if random.IntN(2) == 0 {
			delete(d.flushed, block)
		}
	}
	d.powerless = true
	return nil
}

// RestorePower leaves the device with what survived the cut.
func (d *Device) RestorePower(bool, *bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for block, content := range d.flushed {
		if _, err := d.image.WriteAt(content, block*blockBytes); err != nil {
			return err
		}
	}
	clear(d.flushed)
	d.powerless = false
	return nil
}

// serve runs a request once the device does not hang.
func (d *Device) serve(request func() error) syscall.Errno {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.condition.Hung {
		d.changed.Wait()
	}
	if d.condition.Failing {
		return syscall.EIO
	}
	return fs.ToErrno(request())
}

func (d *Device) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	out.Mode, out.Size = 0o600, diskBytes
	return fs.OK
}

func (d *Device) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, fs.OK
}

func (d *Device) Read(_ context.Context, _ fs.FileHandle, into []byte, at int64) (fuse.ReadResult, syscall.Errno) {
	errno := d.serve(func() error {
		n, err := d.image.ReadAt(into, at)
		if into = into[:n]; errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return fuse.ReadResultData(into), errno
}

func (d *Device) Write(_ context.Context, _ fs.FileHandle, data []byte, at int64) (uint32, syscall.Errno) {
	return uint32(len(data)), d.serve(func() error {
		for block := at / blockBytes; block*blockBytes < at+int64(len(data)); block++ {
			if d.flushed[block] == nil {
				d.flushed[block] = make([]byte, blockBytes)
				if _, err := d.image.ReadAt(d.flushed[block], block*blockBytes); err != nil {
					return err
				}
			}
		}
		_, err := d.image.WriteAt(data, at)
		return err
	})
}

func (d *Device) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	d.mu.Lock()
	delay := d.condition.FlushDelay
	d.mu.Unlock()
	time.Sleep(delay)
	return d.serve(func() error {
		if !d.powerless {
			clear(d.flushed)
		}
		return nil
	})
}
