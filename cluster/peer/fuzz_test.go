package peer

import (
	"bytes"
	"testing"
)

// FuzzPeerFrames checks that the frames read from a stream are exactly the bytes that were consumed.
func FuzzPeerFrames(f *testing.F) {
	var seed bytes.Buffer
	for _, example := range []frame{{version: Version, kind: 3, call: 9, clusterID: "cluster", body: []byte("{}")}, {}} {
		if err := example.writeTo(&seed); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, stream []byte) {
		var rewritten bytes.Buffer
		for r := bytes.NewReader(stream); ; {
			read, err := readFrame(r)
			if err != nil {
				return
			}
			if err := read.checkSize(); err != nil {
				t.Fatal(err)
			}
			if err := read.writeTo(&rewritten); err != nil || !bytes.Equal(rewritten.Bytes(), stream[:len(stream)-r.Len()]) {
				t.Fatalf("%x was read as %x (%v)", stream, rewritten.Bytes(), err)
			}
		}
	})
}
