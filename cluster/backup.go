package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

const backupFormat = 1

// Backup is the metadata at one revision. It is the same for an embedded and an external etcd.
type Backup struct {
	Format   int                 `json:"weirBackupFormat"`
	Taken    time.Time           `json:"taken"`
	Revision int64               `json:"revision"`
	Keys     []metadata.KeyValue `json:"keys"`
	SHA256   string              `json:"sha256"`
}

// TakeBackup reads the metadata of a running cluster.
func (a *Admin) TakeBackup(ctx context.Context) (*Backup, error) { return takeBackup(ctx, a.store) }

// BackupStoppedNode reads the metadata as a stopped node's etcd member last knew it, which needs no quorum.
func BackupStoppedNode(ctx context.Context, cfg *config.Broker, log *zap.Logger) (backup *Backup, err error) {
	err = withStoppedNode(cfg, func(h *home) error {
		// Making a member forget its peers rewrites its log, so it is done to a copy.
		options := serverOptions(cfg, filepath.Join(h.dir, "etcd.copy"), log)
		options.Alone = true
		err := errors.Join(os.RemoveAll(options.Dir), os.Mkdir(options.Dir, 0o700), os.CopyFS(options.Dir, os.DirFS(h.etcdDir())))
		if err == nil {
			err = withMember(ctx, options, func(store *etcd.Store) (err error) {
				backup, err = takeBackup(ctx, store)
				return err
			})
		}
		return errors.Join(err, os.RemoveAll(options.Dir))
	})
	return backup, err
}

func takeBackup(ctx context.Context, store metadata.Store) (*Backup, error) {
	keys, revision, err := store.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	b := &Backup{Format: backupFormat, Taken: time.Now().UTC(), Revision: revision, Keys: keys}
	b.SHA256 = b.checksum()
	return b, nil
}

func (b *Backup) checksum() string {
	text := fmt.Appendf(nil, "%d\n", b.Revision)
	for _, kv := range b.Keys {
		text = append(fmt.Appendf(text, "%q %d %d\n", kv.Key, kv.Revision, len(kv.Value)), kv.Value...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// Image decodes the backup.
func (b *Backup) Image() (*metadata.Image, error) {
	image, err := metadata.Empty().Apply(b.Keys, b.Revision)
	if err == nil && image.ClusterID == "" {
		return nil, errNoMetadata
	}
	return image, err
}

// Save writes the backup durably to a file that only its owner can read.
func (b *Backup) Save(path string) error { return writeJSON(path, b) }

// ReadBackup reads and checks a file written by Save.
func ReadBackup(path string) (*Backup, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var b Backup
	switch err := json.Unmarshal(data, &b); {
	case err != nil:
		return nil, fmt.Errorf("%s is not a whole weir backup: %w", path, err)
	case b.Format != backupFormat:
		return nil, fmt.Errorf("%s has backup format %d, and this weir reads format %d", path, b.Format, backupFormat)
	case b.SHA256 != b.checksum():
		return nil, fmt.Errorf("%s is damaged: its checksum does not match", path)
	}
	return &b, nil
}
