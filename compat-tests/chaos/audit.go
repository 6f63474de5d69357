//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
	"github.com/weirmq/weir/simulator/history"
)

// audit reads every replica whole and every committed offset, and then has the history judged.
func (r *round) audit(ctx context.Context) error {
	if err := r.awaitHealthy(ctx); err != nil {
		return err
	}
	for _, p := range r.partitions {
		if err := await(ctx, "the replicas of "+p.String()+" to be read", func(context.Context) error { return r.auditReplicas(p) }); err != nil {
			return err
		}
	}
	if err := await(ctx, "the committed offsets", r.auditOffsets); err != nil {
		return err
	}
	return errors.Join(r.history.Check(), r.cluster.Crashes())
}

func (r *round) auditReplicas(p partition) error {
	described, err := r.nodes[0].describeHealthy()
	if err != nil {
		return err
	}
	var copies []replicaCopy
	for _, id := range described[partition{topic: p.topic, index: p.index}].Replicas {
		copied, err := r.nodes[id-1].readReplica(p, true)
		if err != nil {
			return err
		}
		if copies = append(copies, copied); copied.Upto != copied.highWatermark || copied.Upto != copies[0].Upto {
			return fmt.Errorf("%s is stable up to %d of %d, and %s up to %d", copied.Reader, copied.Upto, copied.highWatermark, copies[0].Reader, copies[0].Upto)
		}
	}
	if len(copies) != replicationFactor {
		return fmt.Errorf("it has %d replicas", len(copies))
	}
	for _, copied := range copies {
		copied.Whole = true
		r.saw(p, copied.Read)
	}
	return nil
}

func (r *round) auditOffsets(ctx context.Context) error {
	fetched := r.adminClient().FetchManyOffsets(kadm.RequireStable(ctx), slices.Sorted(maps.Keys(r.groups))...)
	for group := range r.groups {
		if offsets, ok := fetched[group]; !ok || offsets.Err != nil || !offsets.Fetched.Ok() {
			return errors.Join(fmt.Errorf("no answer for %s", group), offsets.Err, offsets.Fetched.Error())
		}
	}
	for group := range r.groups {
		offset, committed := fetched[group].Fetched.Lookup(r.name(plain.name), 0)
		if !committed {
			offset.At = -1
		}
		r.fetchedOffset(group, offset.At)
	}
	return nil
}

type replicaCopy struct {
	history.Read
	highWatermark int64
}

// readReplica reads a node's own copy as a consumer does. With an error it returns what came before.
func (n *node) readReplica(p partition, readCommitted bool) (replicaCopy, error) {
	copied := replicaCopy{Read: history.Read{Reader: "the replica on " + n.String(), ReadCommitted: readCommitted}}
	request, options := kmsg.NewPtrFetchRequest(), kgo.ProcessFetchPartitionOpts{Topic: p.topic, Partition: p.index}
	if request.Version = 12; readCommitted {
		request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
	}
	for {
		at := kmsg.NewFetchRequestTopicPartition()
		at.Partition, at.FetchOffset, at.PartitionMaxBytes = p.index, copied.Upto, 1<<20
		request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{at}}}
		answer, err := h.Ask(n.Addr, request)
		if err != nil {
			return copied, err
		}
		reply := answer.(*kmsg.FetchResponse)
		if len(reply.Topics) == 0 {
			return copied, fmt.Errorf("%s answered a fetch with error code %d", n, reply.ErrorCode)
		}
		options.Offset = copied.Upto
		got, next := kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		copied.Records, copied.Upto, copied.highWatermark = append(copied.Records, recordsOf(got.Records)...), next, got.HighWatermark
		if got.Err != nil {
			return copied, fmt.Errorf("offset %d of %s on %s: %w", next, p, n, got.Err)
		}
		if next == at.FetchOffset {
			return copied, nil
		}
	}
}
