package storage

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestJoinedChecksumsEqualTheChecksumOfTheWhole(t *testing.T) {
	data := make([]byte, 1<<20)
	if _, err := rand.NewChaCha8([32]byte{}).Read(data); err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		end := random.IntN(1 + len(data)>>random.IntN(20))
		cut := random.IntN(end + 1)
		got := joinChecksums(crc32.Checksum(data[:cut], castagnoli), crc32.Checksum(data[cut:end], castagnoli), int64(end-cut))
		if want := crc32.Checksum(data[:end], castagnoli); got != want {
			t.Fatalf("%d bytes cut at %d: got %08x, want %08x", end, cut, got, want)
		}
	}
}
