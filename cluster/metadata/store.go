package metadata

import (
	"context"
	"errors"
)

// What one transaction may hold. They leave room under etcd's default limits of 128 operations and
// 1.5 MiB for a guard on the election key, the key prefix and framing.
const (
	MaxTxnOps   = 127
	MaxTxnBytes = 1 << 20
)

var (
	// ErrConflict means that a guard failed and nothing was written.
	ErrConflict = errors.New("the metadata changed since it was read")
	// ErrCompacted means that a watch asked for history that is gone. Read everything again.
	ErrCompacted = errors.New("the metadata history was compacted")
)

// Store is a linearizable key-value store. Keys are relative to the cluster's prefix.
type Store interface {
	// Get returns the keys that start with prefix, in order, and the revision they were read at.
	Get(ctx context.Context, prefix string) ([]KeyValue, int64, error)
	// Commit applies txn atomically and returns its revision. After any error but ErrConflict the
	// transaction may have committed, or may yet.
	Commit(ctx context.Context, txn Txn) (int64, error)
}

// KeyValue is the state of a key, or a change to it.
type KeyValue struct {
	Key      string
	Value    []byte
	Revision int64 // of the last write
	Deleted  bool  // only in changes
}

// Txn applies Ops, in order, if every guard holds.
type Txn struct {
	Guards []Guard
	Ops    []Op
}

// Guard holds if the key was last written at Revision, or with AtMost no later than that.
// An absent key has revision 0.
type Guard struct {
	Key      string
	Revision int64
	AtMost   bool
}

// Op puts Value at Key, or if Value is nil deletes Key: with Prefix, every key that starts with it.
type Op struct {
	Key    string
	Value  []byte
	Prefix bool
}

// Load reads the whole store into an image.
func Load(ctx context.Context, store Store) (*Image, error) {
	all, revision, err := store.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	return Empty().Apply(all, revision)
}
