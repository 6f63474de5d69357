package storage

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/protocol/varint"
)

var errMalformed = errors.New("a record is malformed although its checksum is right")

// maxPosition is beyond any real position or size, and far enough from overflow to add to.
const maxPosition = 1 << 60

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// decoder reads the payload of a record.
type decoder struct{ varint.Reader }

func decode(payload []byte) decoder { return decoder{varint.NewReader(payload)} }

// require records a fault unless what was read could have been written.
func (d *decoder) require(possible bool) {
	if !possible {
		d.Fail()
	}
}

func (d *decoder) position() int64 {
	v := d.Int()
	d.require(0 <= v && v < maxPosition)
	return v
}

func (d *decoder) err() error {
	if d.Failed() {
		return errMalformed
	}
	return nil
}

// isFileName reports whether name can only mean an entry of the directory that it is joined to.
func isFileName(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name != "." && len(name) <= 255 && !strings.Contains(name, "\x00")
}
