package etcd

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weirmq/weir/cluster/metadata"
)

// Another cluster's prefix may lie inside this one's, as /weir/payments/ does in /weir/. Its clock
// key gives it away: each of its transactions writes that, and no other key has an empty value.

// nestedPrefix returns the whole prefix of the other cluster whose clock kv is, if it is one.
func (s *Store) nestedPrefix(kv *mvccpb.KeyValue) ([]byte, bool) {
	prefix, ok := bytes.CutSuffix(kv.Key, []byte(clockKey))
	return prefix, ok && kv.Version > 0 && len(kv.Value) == 0 && len(prefix) > len(s.prefix) && prefix[len(prefix)-1] == '/'
}

// ownKeys leaves out the keys of nested clusters. It fails if one lies among this cluster's keys.
func (s *Store) ownKeys(all []*mvccpb.KeyValue) ([]*mvccpb.KeyValue, error) {
	var nested [][]byte
	for _, kv := range all {
		if prefix, ok := s.nestedPrefix(kv); ok {
			if metadata.InImage(string(prefix[len(s.prefix):])) {
				return nil, fmt.Errorf("another cluster has the etcd.prefix %s, where the cluster under %s keeps its own keys: give one of them another prefix", prefix, s.prefix)
			}
			nested = append(nested, prefix)
		}
	}
	return slices.DeleteFunc(all, func(kv *mvccpb.KeyValue) bool {
		return slices.ContainsFunc(nested, func(prefix []byte) bool { return bytes.HasPrefix(kv.Key, prefix) })
	}), nil
}

// ownEvents leaves out the transactions of nested clusters. etcd never splits one between responses.
func (s *Store) ownEvents(events []*clientv3.Event) []*clientv3.Event {
	foreign := map[int64]bool{}
	for _, event := range events {
		if _, ok := s.nestedPrefix(event.Kv); ok {
			foreign[event.Kv.ModRevision] = true
		}
	}
	return slices.DeleteFunc(events, func(event *clientv3.Event) bool { return foreign[event.Kv.ModRevision] })
}

// Clear deletes every key of this cluster in one transaction, and none of a nested one.
func (s *Store) Clear(ctx context.Context) error {
	response, err := s.read(ctx, "", clientv3.WithPrefix())
	if err != nil {
		return err
	}
	own, err := s.ownKeys(slices.Clone(response.Kvs))
	if err != nil {
		return err
	}
	// Each run of its own keys is one range.
	var deletions []clientv3.Op
	for all := response.Kvs; len(own) > 0; {
		all = all[slices.Index(all, own[0]):]
		run := 1
		for run < len(own) && own[run] == all[run] {
			run++
		}
		deletions = append(deletions, clientv3.OpDelete(string(own[0].Key), clientv3.WithRange(string(own[run-1].Key)+"\x00")))
		own = own[run:]
	}
	return s.router.call(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Txn(ctx).Then(deletions...).Commit()
		return err
	})
}
