package inflate

import (
	"bytes"
	stdgzip "compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
)

const testLimit = 1 << 20

// samples bring out stored, fixed and dynamic blocks, long codes, and every length and distance.
func samples() [][]byte {
	random := rand.New(rand.NewPCG(1, 1))
	noise, skewed := make([]byte, 70_000), make([]byte, 100_000)
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	for i := range skewed {
		skewed[i] = byte(16*bits.TrailingZeros32(random.Uint32()) + random.IntN(16))
	}
	echoes := slices.Clone(noise[:40_000])
	for len(echoes) < 200_000 {
		distance := 1 + random.IntN(1<<random.IntN(16))
		for range 3 + random.IntN(1<<random.IntN(10)) {
			echoes = append(echoes, echoes[len(echoes)-distance])
		}
		echoes = append(echoes, byte(random.Uint32()))
	}
	var text []byte
	for range 30 {
		text = fmt.Appendf(text, `{"account":%d,"amount":%d}`, random.IntN(1000), random.IntN(100))
	}
	return [][]byte{{}, []byte("pay pay pay"), text, make([]byte, 1000), noise, skewed, echoes}
}

type flushingWriter interface {
	io.WriteCloser
	Flush() error
}

// packings compresses plain with two encoders at several levels, whole and with a flush in the middle.
func packings(t testing.TB, plain []byte) (all [][]byte) {
	for _, level := range []int{gzip.HuffmanOnly, gzip.NoCompression, 1, 6, 9} {
		var whole, flushed bytes.Buffer
		ours, err := gzip.NewWriterLevel(&whole, level)
		theirs, theirErr := stdgzip.NewWriterLevel(&flushed, level)
		write := func(w flushingWriter, data []byte, end func() error) {
			_, failure := w.Write(data)
			err = errors.Join(err, theirErr, failure, end())
		}
		write(ours, plain, ours.Close)
		write(theirs, plain[:len(plain)/2], theirs.Flush)
		write(theirs, plain[len(plain)/2:], theirs.Close)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, whole.Bytes(), flushed.Bytes())
	}
	return all
}

func TestWhatEncodersWriteIsDecoded(t *testing.T) {
	var d Decoder
	used := bytes.Repeat([]byte{0xff}, testLimit)
	for i, plain := range samples() {
		for j, packed := range packings(t, plain) {
			if got, ok := d.Gzip(used, packed, testLimit); !ok || !bytes.Equal(got, plain) {
				t.Fatalf("sample %d, packing %d: got %d of %d bytes, ok=%t", i, j, len(got), len(plain), ok)
			}
		}
	}
}

func TestAnythingButOneSoundMemberWithinTheLimitIsDeclined(t *testing.T) {
	plain := samples()[2]
	packed := packings(t, plain)[6]
	changed := func(at int) []byte {
		data := slices.Clone(packed)
		data[at] ^= 8
		return data
	}
	trailer := len(packed) - trailerSize
	for name, src := range map[string][]byte{
		"two members": slices.Concat(packed, packed), "a flag": changed(3), "a wrong checksum": changed(trailer), "a wrong size": changed(trailer + 4),
		"a byte too many": slices.Insert(slices.Clone(packed), trailer, 0), "a byte too few": slices.Delete(slices.Clone(packed), trailer-1, trailer),
	} {
		if _, ok := new(Decoder).Gzip(nil, src, testLimit); ok {
			t.Errorf("took %s", name)
		}
	}
	if _, ok := new(Decoder).Gzip(nil, packed, len(plain)); ok {
		t.Error("went past its limit")
	}
}

// requireNoLaxer gives blocks the trailer that would let them pass, so that the checksum hides no
// fault, and checks that whatever is then accepted the general decoder reads too.
func requireNoLaxer(t *testing.T, d *Decoder, blocks []byte) {
	src := slices.Concat([]byte(plainHeader), make([]byte, headerSize-len(plainHeader)), blocks, make([]byte, trailerSize))
	s := stream{src: src, bit: 8 * headerSize, out: make([]byte, 4096+slack)}
	for last := false; !last; {
		if last = s.take(1) == 1; !d.decodeBlock(&s) || s.overrun() {
			return
		}
	}
	src = binary.LittleEndian.AppendUint32(src[:s.nextByte()], crc32.ChecksumIEEE(s.out[:s.at]))
	src = binary.LittleEndian.AppendUint32(src, uint32(s.at))
	got, ok := d.Gzip(nil, src, testLimit)
	rest := bytes.NewReader(src[headerSize:])
	want, err := io.ReadAll(flate.NewReader(rest))
	if !ok || err != nil || !bytes.Equal(got, want) || rest.Len() != trailerSize {
		t.Fatalf("%x: got %x, ok=%t; the general decoder got %x and left %d bytes: %v", blocks, got, ok, want, rest.Len(), err)
	}
}

func smallStreams(t testing.TB) (all [][]byte) {
	for _, plain := range samples()[:4] {
		for _, packed := range packings(t, plain) {
			all = append(all, packed[headerSize:len(packed)-trailerSize])
		}
	}
	return all
}

func TestDamagedBlocksPassOnlyIfTheGeneralDecoderAgrees(t *testing.T) {
	var d Decoder
	for _, blocks := range smallStreams(t) {
		for bit := range 8 * min(len(blocks), 64) {
			damaged := slices.Clone(blocks)
			damaged[bit/8] ^= 1 << (bit % 8)
			requireNoLaxer(t, &d, damaged)
			requireNoLaxer(t, &d, blocks[:bit/8])
		}
	}
}

func FuzzBlocks(f *testing.F) {
	for _, blocks := range smallStreams(f) {
		f.Add(blocks)
	}
	f.Fuzz(func(t *testing.T, blocks []byte) { requireNoLaxer(t, new(Decoder), blocks) })
}
