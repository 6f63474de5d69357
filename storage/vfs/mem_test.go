package vfs

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, fsys FS, path, text string) {
	t.Helper()
	check(t, ReplaceFile(fsys, path, func(f File) error { return Write(f, []byte(text), 0) }))
}

// outcomes returns what observe sees after a power cut that follows change, over many seeds.
func outcomes(change func(*Mem), observe func(*Mem) string) []string {
	seen := map[string]bool{}
	for seed := range uint64(200) {
		m := NewMem(seed)
		change(m)
		seen[observe(m.Kill().PowerCut())] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestAPowerCutKeepsDropsOrGarblesOnlyUnsyncedBlocks(t *testing.T) {
	old := strings.Repeat("o", BlockSize)
	got := outcomes(func(m *Mem) {
		put(t, m, "/f", old+old)
		check(t, With(m, "/f", 0, func(f File) error { return Write(f, []byte("n"), 2*BlockSize-1) }))
	}, func(m *Mem) string {
		data, err := ReadFile(m, "/f")
		check(t, err)
		switch string(data) {
		case old + old:
			return "dropped"
		case old + old[1:] + "n":
			return "kept"
		}
		if bytes.HasPrefix(data, []byte(old)) {
			return "garbled"
		}
		return "the synced block changed"
	})
	if want := []string{"dropped", "garbled", "kept"}; !slices.Equal(got, want) {
		t.Fatalf("the outcomes are %q, want %q", got, want)
	}
}

func TestAPowerCutDropsAnySubsetOfUnsyncedNames(t *testing.T) {
	got := outcomes(func(m *Mem) {
		put(t, m, "/a", "")
		check(t, errors.Join(m.Rename("/a", "/b"), With(m, "/c", Create, File.Sync)))
	}, func(m *Mem) string {
		names, err := m.List("/")
		check(t, err)
		return strings.Join(names, "")
	})
	if want := []string{"a", "ac", "b", "bc"}; !slices.Equal(got, want) {
		t.Fatalf("the outcomes are %q, want %q", got, want)
	}
}

func TestStopAtFailsThatChangeAndAllAfter(t *testing.T) {
	m := NewMem(1)
	m.StopAt(2)
	check(t, m.Mkdir("/a"))
	second := m.Mkdir("/b")
	if _, third := m.List("/"); !errors.Is(second, ErrStopped) || !errors.Is(third, ErrStopped) {
		t.Fatalf("got %v and %v", second, third)
	}
}

func TestTheDoubleBehavesLikeTheRealFilesystem(t *testing.T) {
	for _, fsys := range []FS{OS{}, NewMem(1)} {
		dir := filepath.Join(t.TempDir(), "x", "y")
		path := filepath.Join(dir, "f")
		check(t, MkdirAll(fsys, dir))
		put(t, fsys, path, "abcdef")
		check(t, With(fsys, path, 0, func(f File) error { return errors.Join(f.Truncate(2), f.Allocate(BlockSize), f.Allocate(1)) }))
		check(t, With(fsys, path, Direct, func(f File) error {
			b := Aligned(2 * BlockSize)
			if n, err := f.ReadAt(b, 0); n != BlockSize || !errors.Is(err, io.EOF) || string(b[:4]) != "ab\x00\x00" {
				t.Errorf("%T read %d bytes, %q, with %v", fsys, n, b[:4], err)
			}
			return nil
		}))
		lock, err := fsys.Lock(path)
		check(t, err)
		if _, err := fsys.Lock(path); !errors.Is(err, ErrLocked) || fsys.Remove(dir) == nil {
			t.Errorf("%T locked twice (%v) or removed a full directory", fsys, err)
		}
		check(t, errors.Join(lock.Close(), RemoveDir(fsys, dir), RemoveDir(fsys, dir)))
		if _, err := fsys.Open(path, Create); err == nil || IgnoreMissing(err) != nil {
			t.Errorf("%T gave %v for a file in a removed directory", fsys, err)
		}
	}
}
