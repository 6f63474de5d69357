package controller

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// Limits on records of any kind. A kind's owner may set lower ones.
const (
	MaxRecordNameBytes = 2048
	MaxRecordBytes     = 256 << 10
	MaxRecordsOfAKind  = 200_000
	// MaxRecordChanges bounds one call, as Kafka bounds one administrative request.
	MaxRecordChanges     = 10_000
	maxRecordChangeBytes = 16 << 20
)

// errRecordChanged is how the controller says that a change was planned from an older image.
var errRecordChanged = kerr.InvalidUpdateVersion

// ChangeRecords makes the changes that plan derives from the current metadata, and returns once this
// node's image shows them. If another writer gets to one of those records first, nothing is changed
// and plan is called again. A failure of etcd half-way can leave part of over a hundred changes made.
func (c *Client) ChangeRecords(ctx context.Context, plan func(*metadata.Image) ([]metadata.RecordChange, error)) error {
	for {
		image, err := c.node.opts.Images.Sync(ctx)
		if err != nil {
			return protocol.Errorf(kerr.RequestTimedOut, "The metadata cannot be read from etcd: %v", err)
		}
		changes, err := plan(image)
		if err != nil {
			return err
		}
		changes = slices.DeleteFunc(changes, func(c metadata.RecordChange) bool { return bytes.Equal(c.Old, c.New) })
		if err := checkRecords(changes); err != nil || len(changes) == 0 {
			return err
		}
		if _, err := c.change(ctx, request{ChangeRecords: changes}); !errors.Is(err, errRecordChanged) {
			return err
		}
	}
}

func checkRecords(changes []metadata.RecordChange) error {
	size := 0
	for _, c := range changes {
		switch size += len(c.Name) + len(c.Old) + len(c.New); {
		case len(c.Name) > MaxRecordNameBytes || !utf8.ValidString(c.Name):
			return protocol.Errorf(kerr.InvalidRequest, "The name %.40q is not UTF-8 of at most %d bytes.", c.Name, MaxRecordNameBytes)
		case len(c.New) > MaxRecordBytes:
			return protocol.Errorf(kerr.InvalidRequest, "The record %.40q takes more than %d bytes.", c.Name, MaxRecordBytes)
		}
	}
	if len(changes) > MaxRecordChanges || size > maxRecordChangeBytes {
		return protocol.Errorf(kerr.PolicyViolation, "One request may change at most %d records, or %d bytes; split it.", MaxRecordChanges, maxRecordChangeBytes)
	}
	return nil
}

// changeRecords makes all of the changes or none. With retry, an earlier attempt may have made some.
func (m *machine) changeRecords(changes []metadata.RecordChange, retry bool) error {
	added := map[string]int{}
	for _, c := range changes {
		current := m.draft.Record(c.Kind, c.Name)
		if !bytes.Equal(current, c.Old) && (!retry || !bytes.Equal(current, c.New)) {
			return errRecordChanged
		}
		if current != nil || c.New == nil {
			continue
		}
		if added[c.Kind]++; m.draft.RecordCount(c.Kind)+added[c.Kind] > MaxRecordsOfAKind {
			return protocol.Errorf(kerr.PolicyViolation, "A cluster holds at most %d %s.", MaxRecordsOfAKind, c.Kind)
		}
	}
	for _, c := range changes {
		m.draft.SetRecord(c.Kind, c.Name, c.New)
	}
	return nil
}
