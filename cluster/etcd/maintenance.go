package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
)

// How long history is kept, at least. Compaction applies to a whole etcd, so other users of an
// external one get the five minutes that they get beside Kubernetes.
const (
	embeddedHistory = 30 * time.Second
	externalHistory = 5 * time.Minute
)

// compactHistory follows this store's own writes, so a cluster at rest does nothing.
func (s *Store) compactHistory(keep time.Duration) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case revision := <-s.written:
			if !async.Sleep(s.ctx, keep) {
				return
			}
			if err := s.compact(s.ctx, revision); err != nil && !transient(err) && s.ctx.Err() == nil {
				s.log.Warn("cannot compact etcd's history", zap.Error(err))
			}
		}
	}
}

func (s *Store) compact(ctx context.Context, revision int64, options ...clientv3.CompactOption) error {
	return s.router.call(ctx, func(ctx context.Context, client *clientv3.Client) error {
		if _, err := client.Compact(ctx, revision, options...); !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
		return nil
	})
}

// Full reports whether etcd refuses writes because it has reached its quota.
func (s *Store) Full(ctx context.Context) (bool, error) {
	alarms, err := s.spaceAlarms(ctx)
	return len(alarms) > 0, err
}

func (s *Store) spaceAlarms(ctx context.Context) (alarms []*pb.AlarmMember, err error) {
	err = s.router.call(ctx, func(ctx context.Context, client *clientv3.Client) error {
		list, err := client.AlarmList(ctx)
		if err == nil {
			alarms = slices.DeleteFunc(list.Alarms, func(a *pb.AlarmMember) bool { return a.Alarm != pb.AlarmType_NOSPACE })
		}
		return err
	})
	return alarms, err
}

// Reclaim drops all history, shrinks each member's database in turn, and lets etcd accept writes again.
// A dialed store shrinks the members at the given endpoints.
func (s *Store) Reclaim(ctx context.Context, endpoints []string) error {
	now, err := s.read(ctx, clockKey)
	if err != nil {
		return err
	}
	if err := s.compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); err != nil {
		return fmt.Errorf("compacting etcd's history: %w", err)
	}
	if s.local != nil {
		err = s.local.etcd.Defragment()
	}
	for _, endpoint := range endpoints {
		if failure := s.remote.defragment(ctx, endpoint, now.Header.Revision); failure != nil {
			err = errors.Join(err, fmt.Errorf("shrinking the member at %s: %w", endpoint, failure))
		}
	}
	// Members that did shrink may be enough, and a full one raises the alarm again.
	return errors.Join(err, s.disarm(ctx))
}

func (r *remote) defragment(ctx context.Context, endpoint string, compactedAt int64) error {
	probing, cancel := context.WithTimeout(ctx, connectTimeout)
	member := r.probeUntilLed(probing, endpoint)
	cancel()
	if member.err != nil {
		return member.err
	}
	// Asking again returns once this member, too, has finished the compaction.
	if _, err := member.client.Compact(ctx, compactedAt, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	_, err := pb.NewMaintenanceClient(member.client.ActiveConnection()).Defragment(ctx, &pb.DefragmentRequest{})
	return err
}

func (s *Store) disarm(ctx context.Context) error {
	for {
		alarms, err := s.spaceAlarms(ctx)
		for _, alarm := range alarms {
			err = errors.Join(err, s.router.call(ctx, func(ctx context.Context, client *clientv3.Client) error {
				_, err := client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm))
				return err
			}))
		}
		if !transient(err) || !async.Sleep(ctx, retryPause) { // shrinking can cause an election
			return err
		}
	}
}
