//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weirmq/weir/simulator/history"
)

// Positions in a batch.
const (
	offsetEnd      = 8
	lengthEnd      = 12
	uncheckedBytes = 17
)

// damage is a flipped byte with its surroundings, by which any copy of it can be recognised.
type damage struct {
	partition partition
	where     string
	bytes     []byte
}

func (n *node) segmentsOf(p partition) ([]string, error) {
	return filepath.Glob(filepath.Join(n.disk.path, "data*", p.String(), "*.log"))
}

// flipByte changes one bit of a segment, behind the back of a node that may be running.
func flipByte(_ context.Context, f *fault) error {
	for _, p := range shuffled(f.random, f.partitions) {
		segments, err := f.targets[0].segmentsOf(p)
		if err != nil {
			return err
		}
		for _, path := range shuffled(f.random, segments) {
			// The node may rewrite the last block of its newest segment at any time.
			unsettled := 0
			if path == segments[len(segments)-1] {
				unsettled = blockBytes
			}
			if err := f.flipIn(p, path, unsettled); !errors.Is(err, errNoEffect) && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return fmt.Errorf("%w: nothing has reached a segment yet", errNoEffect)
}

func (f *fault) flipIn(p partition, path string, unsettled int) (err error) {
	const surroundings = 64 // enough to take in a checksum
	file, err := os.OpenFile(path, os.O_RDWR|os.O_SYNC, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var read bytes.Buffer
	if _, err := read.ReadFrom(file); err != nil {
		return err
	}
	content := read.Bytes()
	if len(content) <= unsettled+uncheckedBytes {
		return errNoEffect
	}
	at := f.chooseByte(p, content[:len(content)-unsettled])
	content[at] ^= 1 << f.random.IntN(8)
	if _, err := file.WriteAt(content[at:at+1], int64(at)); err != nil {
		return err
	}
	made := damage{p, fmt.Sprintf("byte %d of %s", at, path), bytes.Clone(content[max(at-surroundings, 0):min(at+surroundings, len(content))])}
	f.announce("  flipped %s, which is now %#x", made.where, content[at])
	f.mu.Lock()
	defer f.mu.Unlock()
	f.damaged = append(f.damaged, made)
	return nil
}

// chooseByte favours the start of a batch, which its checksum does not cover. It spares the offsets
// in a compacted log, where nothing can tell that one has moved within a gap.
func (f *fault) chooseByte(p partition, content []byte) int {
	at, start := f.random.IntN(len(content)-uncheckedBytes), 0
	for next := 0; next <= at; next += lengthEnd + int(binary.BigEndian.Uint32(content[next+offsetEnd:])) {
		start = next
	}
	if f.random.IntN(3) == 0 {
		at = start + f.random.IntN(uncheckedBytes)
	}
	if p.policy != history.Keep && at < start+offsetEnd {
		at += offsetEnd
	}
	return at
}

// checkRepaired looks at the disks, because a node may serve the right bytes from its memory.
func (r *round) checkRepaired(context.Context) error {
	for _, d := range r.damaged {
		for _, n := range r.nodes {
			segments, err := n.segmentsOf(d.partition)
			if err != nil {
				return err
			}
			for _, path := range segments {
				content, err := os.ReadFile(path)
				if err != nil {
					return err
				}
				if bytes.Contains(content, d.bytes) {
					return fmt.Errorf("the damage to %s is in %s", d.where, path)
				}
			}
		}
	}
	return nil
}
