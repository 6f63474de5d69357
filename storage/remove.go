package storage

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/protocol/varint"
	"github.com/weirmq/weir/storage/vfs"
)

// grave stands for a removed log in the checkpoint file.
type grave struct {
	incarnation, position int64
	name                  string // of the log's directory
	aside                 string // the directory's new name, or empty if it is deleted
	buried                bool
}

func (g *grave) append(dst []byte) []byte {
	return varint.AppendBytes(varint.AppendBytes(varint.Append(dst, g.position), g.name), g.aside)
}

func (d *decoder) grave(incarnation int64) *grave {
	g := &grave{incarnation: incarnation, position: d.position(), name: string(d.Bytes()), aside: string(d.Bytes())}
	d.require(isFileName(g.name) && partitionDirName.MatchString(g.name) && (g.aside == "" || isFileName(g.aside) && strings.HasSuffix(g.aside, straySuffix)))
	return g
}

const straySuffix = "-stray"

// strayName keeps within the 255 bytes that a file name may have.
func strayName(name string, unique string) string {
	return fmt.Sprintf("%s.%s%s", name[max(0, len(name)-228):], unique, straySuffix)
}

// Delete removes a log, and soon its files. Flush tells when that is durable.
func (s *Store) Delete(l *Log) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remove(l, false)
}

// SetAside removes a log, but keeps its segments in a directory whose name ends in "-stray".
func (s *Store) SetAside(l *Log) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remove(l, true)
}

func (s *Store) remove(l *Log, aside bool) error {
	if s.byID[l.id] == l {
		delete(s.byID, l.id)
	}
	for _, d := range s.dirs {
		if delete(d.logs, l); d.named[l.name] == l {
			delete(d.named, l.name)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.home()
	if l.removal != nil {
		return d.err()
	}
	if s.departed.Store(l.id, l); d.err() != nil {
		return d.err()
	}
	l.recordOffset(recordDelete, bit(aside), synced, -1)
	l.applyRemoval(aside)
	s.compacted.update(l)
	d.wantCheckpoint()
	return nil
}

func (l *Log) applyRemoval(aside bool) {
	l.offline = protocol.Errorf(kerr.NotLeaderForPartition, "partition %s is no longer on this broker", l.name)
	l.removal = &grave{incarnation: l.incarnation, position: l.position, name: l.name.String()}
	if aside {
		l.removal.aside = strayName(l.removal.name, fmt.Sprintf("%x", l.position))
	} else {
		l.dropRecent()
	}
	l.countProducers()
	l.home().journal.doom(l)
}

// reap disposes of the files of removed logs, oldest first.
func (d *dir) reap(doomed []*Log) error {
	for len(doomed) > 0 {
		// Two lives of one name cannot share a round: the second may have yet to be written there.
		var graves []*grave
		var kept []*Log
		round := doomed
		for names := map[string]bool{}; len(doomed) > 0 && !names[doomed[0].removal.name]; doomed = doomed[1:] {
			l := doomed[0]
			names[l.removal.name], graves = true, append(graves, l.removal)
			if l.removal.aside != "" {
				kept = append(kept, l)
			} else {
				l.closeFiles()
			}
		}
		if err := d.settle(kept); err != nil {
			return err
		}
		if err := d.bury(graves); err != nil {
			return err
		}
		for _, l := range round[:len(graves)] {
			d.store.departed.CompareAndDelete(l.id, l)
		}
	}
	return nil
}

// settle completes the files of logs that are being set aside.
func (d *dir) settle(logs []*Log) error {
	var saved []savedLog
	if err := d.flush(logs, func(l *Log) { saved = append(saved, savedLog{log: l, segments: l.segments}) }); err != nil {
		return err
	}
	err := d.syncFiles(saved)
	for _, l := range logs {
		l.closeFiles()
	}
	return err
}

func (l *Log) closeFiles() {
	l.files.Lock()
	defer l.files.Unlock()
	l.store.files.forget(l.segments...)
}

// bury records the graves, deals with their directories, and records that. Recovery repeats it for
// graves that are not marked buried, so no other log may take the names before it returns.
func (d *dir) bury(graves []*grave) error {
	if len(graves) == 0 {
		return nil
	}
	var frame frameBuilder
	for _, g := range graves {
		frame.add(recordGrave, g.incarnation, g.append)
	}
	if err := d.checkpoints.append(&frame); err != nil {
		return err
	}
	for _, g := range graves {
		d.progress()
		var err error
		if g.aside == "" {
			err = d.discard(d.file(g.name), d.file(fmt.Sprintf("%x%s", g.incarnation, deletedDirSuffix)))
		} else {
			err = d.setAside(g.name, g.aside)
		}
		if err != nil {
			return err
		}
		frame.addRecord(record{kind: recordBuried, incarnation: g.incarnation})
	}
	if err := d.fs.SyncDir(d.path); err != nil {
		return err
	}
	return d.checkpoints.append(&frame)
}

func (d *dir) setAside(name, aside string) error {
	err := d.fs.Rename(d.file(name), d.file(aside))
	if err == nil {
		d.store.logger.Warn("set aside a partition's files", zap.String("dir", d.file(aside)))
	}
	return vfs.IgnoreMissing(err)
}
