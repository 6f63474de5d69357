package controller

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
)

// sharedStore has other users, whose writes move its revision but reach no image.
type sharedStore struct{ metadata.Store }

func (s sharedStore) Get(ctx context.Context, prefix string) ([]metadata.KeyValue, int64, error) {
	keys, revision, err := s.Store.Get(ctx, prefix)
	if prefix == "" {
		revision++
	}
	return keys, revision, err
}

func TestAnswerNamesNoRevisionThatOnlyAnotherUserOfTheStoreWrote(t *testing.T) {
	inCluster(t, 1, func(c *testCluster) {
		c.kill(1)
		n := c.start(1, func(opts *Options) { opts.Store = sharedStore{opts.Store} })
		c.loseReply.Store(1) // The controller reads the store again, and finds the work done.
		ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
		defer cancel()
		if _, err := n.Client().CreateTopics(ctx, []NewTopic{{Name: "once", Partitions: 1, ReplicationFactor: 1}}, false); err != nil {
			c.t.Fatal(err)
		}
	})
}
