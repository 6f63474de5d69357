package quota

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
)

// Kind is what a quota limits.
type Kind int

// The kinds. Each is a rate for one node.
const (
	Produce     Kind = iota // bytes a second
	Fetch                   // bytes a second
	RequestTime             // percent of one core
	Mutations               // partitions created or deleted a second
	Connections             // new ones a second
	// Kinds is how many there are.
	Kinds
)

var keys = [Kinds]string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate", "connection_creation_rate"}

func (k Kind) String() string { return keys[k] }

// IsKey reports whether key names a kind.
func IsKey(key string) bool { return slices.Contains(keys[:], key) }

// Quota is all that is set for one entity.
type Quota struct {
	Entity Entity             `json:"entity"`
	Values map[string]float64 `json:"values"`
}

const records metadata.Kind[Quota] = "quotas"

// Op sets or removes one value.
type Op = kmsg.AlterClientQuotasRequestEntryOp

// Check returns INVALID_REQUEST, with the cause, unless every op suits the entity.
func (e Entity) Check(ops []Op) error {
	seen := map[string]bool{}
	for _, op := range ops {
		kind, limit := Kind(slices.Index(keys[:], op.Key)), float64(math.MaxInt64)
		if kind == Connections {
			limit = math.MaxInt32
		}
		switch {
		case seen[op.Key]:
			return invalid("the request has %.40q twice for this entity", op.Key)
		case op.Remove:
		case kind < 0 || (kind == Connections) != e.IP.Set:
			return invalid("%.40q is not a quota for this entity; an ip takes %s, and the others %q", op.Key, Connections, keys[:Connections])
		case !(op.Value > 0) || math.IsInf(op.Value, 0):
			return invalid("%s must be a finite number above 0", op.Key)
		case kind != RequestTime && kind != Mutations && (op.Value > limit || math.Mod(op.Value, 1) > 1e-6):
			return invalid("%s must be a whole number of at most %.0f", op.Key, limit)
		}
		seen[op.Key] = true
	}
	return nil
}

// Alter returns the change that applies ops, which have passed Check.
func (e Entity) Alter(image *metadata.Image, ops []Op) (metadata.RecordChange, error) {
	name, next := metadata.NameOf(e), &Quota{Entity: e, Values: map[string]float64{}}
	current, err := records.Get(image, name)
	if current != nil {
		maps.Copy(next.Values, current.Values)
	}
	for _, op := range ops {
		if next.Values[op.Key] = op.Value; op.Remove {
			delete(next.Values, op.Key)
		}
	}
	if len(next.Values) == 0 {
		next = nil
	}
	return records.Set(image, name, next), err
}
