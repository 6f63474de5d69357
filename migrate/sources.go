package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// source is a cluster that topics are or were copied from. Records are named by numbers from zero
// and never deleted, so that no two clusters ever share a range of producer IDs.
type source struct {
	ClusterID string `json:"clusterID"`
	// Servers and Properties are erased when the last mirror ends. With a cluster.secret, Sealed is stored in place of Properties.
	Servers    string            `json:"servers,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Sealed     []byte            `json:"sealed,omitempty"`
	// Starts rises with each start, which voids an erasure that was planned before it.
	Starts int64 `json:"starts"`
}

const sources metadata.Kind[source] = "mirror-sources"

func sourceName(number int) string { return strconv.Itoa(number) }

func (s *Service) sourceAt(image *metadata.Image, number int) (*source, error) {
	src, err := sources.Get(image, sourceName(number))
	if err == nil && (src == nil || src.Servers == "") {
		err = errors.New("the cluster holds no credentials for the source; run `weir migrate start` again")
	}
	if err == nil {
		src, _, err = src.opened(s.sealer)
	}
	return src, err
}

// findSource returns a cluster's number and record, or the next free number and nil.
func findSource(image *metadata.Image, clusterID string) (int, *source, error) {
	for number := range maxSources {
		if src, err := sources.Get(image, sourceName(number)); err != nil || src == nil || src.ClusterID == clusterID {
			return number, src, err
		}
	}
	return 0, nil, protocol.Errorf(kerr.PolicyViolation, "a cluster can copy from at most %d others", maxSources)
}

// storeSource gives a cluster its number, and has edit change its record.
func (s *Service) storeSource(ctx context.Context, clusterID string, edit func(*source) error) (number int, err error) {
	err = s.Node.Controller().ChangeRecords(ctx, func(image *metadata.Image) ([]metadata.RecordChange, error) {
		found, src, err := findSource(image, clusterID)
		if number = found; src == nil {
			src = &source{ClusterID: clusterID}
		}
		err = errors.Join(err, edit(src))
		return []metadata.RecordChange{sources.Set(image, sourceName(number), src)}, err
	})
	return number, err
}

// A copied producer ID is 01, the source's number in 8 bits, and 54 bits from the source's ID. This
// cluster's own IDs count from zero, or after a restore from the time in microseconds.
const (
	maxSources     = 1 << 8
	producerIDBits = 54
	copiedIDs      = 1 << 62
)

// copiedProducerID returns the ID under which a source's producer is stored.
func copiedProducerID(source int, id int64) int64 {
	const upperHalf = 1 << (producerIDBits - 1)
	if id >= upperHalf { // No broker counts this far, but one that has copied from a third cluster holds such IDs.
		digest := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(id)))
		id = upperHalf | int64(binary.BigEndian.Uint64(digest[:])%upperHalf)
	}
	return copiedIDs | int64(source)<<producerIDBits | id
}

// sourceTimeout bounds one question to the source.
const sourceTimeout = 30 * time.Second

func (s *Service) clientOptions() []kgo.Opt {
	largestReply := min(s.Replicas.Config().SocketRequestMaxBytes+2*fetchBytes, 1<<30)
	return []kgo.Opt{
		kgo.RequestRetries(5), kgo.RequestTimeoutOverhead(sourceTimeout),
		kgo.FetchMaxBytes(fetchBytes), kgo.BrokerMaxReadBytes(int32(largestReply)),
	}
}

func (src *source) target() (*client.Target, error) {
	properties := map[string]string{"client.id": "weir-migrate"}
	maps.Copy(properties, src.Properties)
	return client.NewPortableTarget(src.Servers, properties)
}

// connect returns a survey of the source, which has answered. The caller closes it.
func (s *Service) connect(ctx context.Context, src *source) (*survey, error) {
	target, err := src.target()
	if err != nil {
		return nil, protocol.Errorf(kerr.InvalidRequest, "the source's properties: %v", err)
	}
	if deadline, ok := ctx.Deadline(); ok { // A silent source must not use up the time in which to say so.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	cl, err := target.Connect(ctx, s.clientOptions()...)
	if err != nil {
		return nil, fmt.Errorf("the source, as broker %d sees it: %w", s.self, err)
	}
	return &survey{cl, src.ClusterID}, nil
}
