package quota

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

// Table holds the quotas of the last image that it was given. It is safe for concurrent use.
type Table struct {
	// bursts is how much of its quota a quiet client may use at once.
	bursts  [Kinds]time.Duration
	window  time.Duration
	version atomic.Uint64
	inUse   atomic.Bool
	meters  meters

	mu       sync.RWMutex
	image    *metadata.Image
	names    map[string]Entity
	byEntity map[Entity]*Quota
}

// NewTable returns a table without quotas.
func NewTable(settings config.Access) *Table {
	t := &Table{window: span(1, settings.QuotaWindow), names: map[string]Entity{}, byEntity: map[Entity]*Quota{}}
	usual := span(max(settings.QuotaWindows-1, 1), settings.QuotaWindow)
	t.bursts = [Kinds]time.Duration{usual, usual, usual, span(settings.ControllerQuotaWindows, settings.ControllerQuotaWindow), t.window}
	return t
}

func span(windows int, size time.Duration) time.Duration {
	return time.Duration(min(float64(windows)*float64(size), float64(longest)))
}

// SetImage takes in what has changed since the last image.
func (t *Table) SetImage(image *metadata.Image) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range records.Changed(t.image, image) {
		quota, err := records.Get(image, name)
		if err != nil {
			return err
		}
		if quota == nil {
			delete(t.byEntity, t.names[name])
			delete(t.names, name)
		} else {
			t.names[name], t.byEntity[quota.Entity] = quota.Entity, quota
		}
		t.version.Add(1)
	}
	t.image = image
	t.inUse.Store(len(t.byEntity) > 0)
	return nil
}

// InUse reports whether any quota is set.
func (t *Table) InUse() bool { return t.inUse.Load() }

// Version changes whenever an answer of For may have. It is not 0 while the table is in use.
func (t *Table) Version() uint64 { return t.version.Load() }

// Find returns the quotas that a filter selects, in order of name. The caller must not change them.
func (t *Table) Find(filter *Filter) (found []*Quota) {
	t.mu.RLock()
	for entity, quota := range t.byEntity {
		if filter.matches(entity) {
			found = append(found, quota)
		}
	}
	t.mu.RUnlock()
	slices.SortFunc(found, func(a, b *Quota) int {
		x, y := &a.Entity, &b.Entity
		return cmp.Or(x.User.compare(y.User), x.ClientID.compare(y.ClientID), x.IP.compare(y.IP))
	})
	return found
}

func (m Match) compare(other Match) int {
	switch {
	case m.Set == other.Set:
		return cmp.Compare(m.Name, other.Name)
	case m.Set:
		return 1
	default:
		return -1
	}
}

// Limits is the quotas of one user and client ID, by kind.
type Limits [Connections]Limit

// For returns the quotas that apply to a client. Each kind comes from the most specific entity that sets it.
func (t *Table) For(userName, clientID string) (limits Limits) {
	user, client := Match{true, userName}, Match{true, clientID}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, u := range [...]Match{user, byDefault, {}} {
		for _, c := range [...]Match{client, byDefault, {}} {
			quota := t.byEntity[Entity{User: u, ClientID: c}]
			if quota == nil {
				continue
			}
			var sharers Entity // Those that the entity does not tell apart share one allowance.
			if u.Set {
				sharers.User = user
			}
			if c.Set {
				sharers.ClientID = client
			}
			for kind := range Connections {
				if !limits[kind].IsSet() {
					limits[kind] = t.limit(kind, quota, sharers)
				}
			}
		}
	}
	return limits
}

// ForAddress returns the quota on an address's new connections.
func (t *Table) ForAddress(address netip.Addr) Limit {
	own := Entity{IP: Match{true, addressName(address)}}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, entity := range [...]Entity{own, {IP: byDefault}} {
		if quota := t.byEntity[entity]; quota != nil {
			return t.limit(Connections, quota, own)
		}
	}
	return Limit{}
}

var meterSeed = maphash.MakeSeed()

// account names a meter. It includes the rate, so that a changed quota starts without the old one's debt.
type account struct {
	kind    Kind
	rate    float64
	sharers Entity
}

func (t *Table) limit(kind Kind, quota *Quota, sharers Entity) Limit {
	rate := quota.Values[keys[kind]]
	if rate <= 0 {
		return Limit{}
	}
	l := Limit{meters: &t.meters, rate: rate, burst: t.bursts[kind], maxDelay: longest}
	l.key = maphash.Comparable(meterSeed, account{kind, rate, sharers})
	l.crowdKey = maphash.Comparable(meterSeed, account{kind, rate, Entity{User: sharers.User}})
	switch kind {
	case RequestTime:
		l.rate, l.maxDelay = rate/100*float64(time.Second), t.window // in nanoseconds
	case Connections:
		l.maxDelay = t.window
	}
	return l
}
