package broker

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/quota"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
)

// Go cannot tell a goroutine's work from its waits for other clients, the disk or etcd. So a request
// is charged the time it took, up to what one of its size could have needed.
const (
	mostWorkPerRequest = 100 * time.Microsecond
	mostWorkPerByte    = 20 * time.Nanosecond
)

var (
	errThrottledTooLong  = errors.New("a quota holds the client back for longer than connections.max.idle.ms")
	errConnectingTooFast = errors.New("the address is over its connection_creation_rate")
)

// usage is a connection's standing with its quotas. A client over one is answered at once, told how
// long to wait, and not read from until then (KIP-219). A nil usage has no quota.
type usage struct {
	node     *Node
	version  uint64
	user     security.Principal
	clientID string
	limits   quota.Limits

	// Of the current request.
	began      time.Time
	bytes      int
	mutated    bool // by a client too old for THROTTLING_QUOTA_EXCEEDED
	mutedUntil time.Time
}

// beginUsage sets c.usage for the request whose header has just been read.
func (c *conn) beginUsage(requestBytes int) {
	c.usage = nil
	table := c.node.quotas
	if !table.InUse() || c.exemptFromQuotas() {
		return
	}
	u := c.lastUsage
	if version := table.Version(); u == nil || u.version != version || u.user != c.principal() || u.clientID != string(c.header.ClientID) {
		u = &usage{node: c.node, version: version, user: c.principal(), clientID: c.clientID()}
		u.limits, c.lastUsage = table.For(u.user.Name, u.clientID), u
	}
	if u.limits != (quota.Limits{}) {
		c.usage, u.began, u.bytes, u.mutated = u, time.Now(), requestBytes, false
	}
}

// exemptFromQuotas covers logging in, and what nodes ask of each other where they cannot be told from clients.
func (c *conn) exemptFromQuotas() bool {
	switch key := kmsg.Key(c.header.Key); {
	case c.fromNode(), key == kmsg.ApiVersions, key == kmsg.SASLHandshake, key == kmsg.SASLAuthenticate:
		return true
	case key == kmsg.WriteTxnMarkers, key == kmsg.ReadShareGroupState, key == kmsg.WriteShareGroupState,
		key == kmsg.AddPartitionsToTxn && c.header.Version >= firstAddPartitionsBetweenBrokers:
		return c.node.may(&c.call, acl.ClusterAction, acl.Cluster)
	}
	return false
}

func (u *usage) mute(kind quota.Kind, delay time.Duration, now time.Time) {
	if delay <= 0 {
		return
	}
	u.node.throttled[kind].Add(1)
	if until := now.Add(delay); until.After(u.mutedUntil) {
		u.mutedUntil = until
	}
}

// charge counts use that has already happened.
func (u *usage) charge(kind quota.Kind, amount float64) {
	if u != nil && u.limits[kind].IsSet() {
		now := time.Now()
		u.mute(kind, u.limits[kind].Charge(amount, now), now)
	}
}

// throttleMillis is the reply's field of that name.
func (u *usage) throttleMillis() int32 {
	if u == nil {
		return 0
	}
	if u.charge(quota.RequestTime, 0); u.mutated {
		u.charge(quota.Mutations, 0)
	}
	return int32(min(max(time.Until(u.mutedUntil)+time.Millisecond-1, 0).Milliseconds(), math.MaxInt32))
}

func (u *usage) announce(resp kmsg.Response) {
	if throttled, ok := resp.(kmsg.SetThrottleResponse); u != nil && ok {
		throttled.SetThrottle(u.throttleMillis())
	}
}

// countReply notes the size of the reply that the connection is about to send.
func (c *conn) countReply() {
	if c.usage == nil {
		return
	}
	size := c.replies.out.Len()
	if c.usage.bytes += size; c.header.Key == kmsg.ShareFetch.Int16() {
		c.usage.charge(quota.Fetch, float64(size))
	}
}

// endUsage charges the request's time, which the next reply answers for, and waits out the throttle.
func (c *conn) endUsage() error {
	u := c.usage
	if u == nil {
		return nil
	}
	now := time.Now()
	u.limits[quota.RequestTime].Charge(float64(min(now.Sub(u.began), mostWorkPerRequest+time.Duration(u.bytes)*mostWorkPerByte)), now)
	if !u.mutedUntil.After(now) {
		return nil
	}
	if c.frames.start == c.frames.end {
		c.frames.release() // A waiting connection must not hold the memory that large requests share.
	}
	wait, idle := u.mutedUntil.Sub(now), c.node.static.ConnectionsMaxIdle
	if idle > 0 && wait > idle { // A client that has gone is noticed only by reading.
		async.Sleep(c.ctx, idle)
		return errThrottledTooLong
	}
	if !async.Sleep(c.ctx, wait) {
		return hangUp{c.ctx.Err()}
	}
	c.now = time.Now()
	return nil
}

// capFetch keeps a reply within one burst, so that it can pass.
func (u *usage) capFetch(maxBytes *int32) {
	if u != nil && u.limits[quota.Fetch].IsSet() {
		*maxBytes = int32(min(float64(*maxBytes), u.limits[quota.Fetch].Burst()))
	}
}

// throttleFetch empties a reply that does not fit its reader's quotas, and charges one that does.
// woke is when the fetch last stopped waiting.
func (u *usage) throttleFetch(fetch *replication.Fetch, woke time.Time) {
	if u == nil {
		return
	}
	if woke.After(u.began) {
		u.began = woke
	}
	now, waits := time.Now(), u.throttleMillis()
	if waits == 0 {
		u.mute(quota.Fetch, u.limits[quota.Fetch].Take(float64(fetch.RecordBytes()), now), now)
		if u.mutedUntil.After(now) {
			waits = max(u.throttleMillis(), 1)
		}
	}
	if fetch.Response.ThrottleMillis = waits; waits > 0 {
		fetch.Withhold()
	}
}

// admitMutation charges for creating or deleting partitions. A client in debt is refused if it knows
// THROTTLING_QUOTA_EXCEEDED, and otherwise is served and then made to wait (KIP-599).
func (u *usage) admitMutation(partitions int, knowsRefusal bool) error {
	if u == nil || partitions <= 0 {
		return nil
	}
	limit, now := &u.limits[quota.Mutations], time.Now()
	if delay := limit.Delay(now); delay > 0 && knowsRefusal {
		u.mute(quota.Mutations, delay, now)
		return kerr.ThrottlingQuotaExceeded
	}
	limit.Charge(float64(partitions), now)
	u.mutated = !knowsRefusal
	return nil
}

// refundMutation takes back the charge for a change that the controller refused.
func (u *usage) refundMutation(partitions int, refusal error) {
	if u != nil && partitions > 0 && refusal != nil {
		u.limits[quota.Mutations].Charge(-float64(partitions), time.Now())
	}
}

// paceAddress refuses a connection from an address that opens them too fast. It first waits, as
// Kafka does, so that the client's retries are slowed too.
func (n *Node) paceAddress(ctx context.Context, l *listener, host netip.Addr) error {
	if !n.quotas.InUse() || l.spared {
		return nil
	}
	limit := n.quotas.ForAddress(host)
	delay := limit.Take(1, time.Now())
	if delay == 0 {
		return nil
	}
	n.throttled[quota.Connections].Add(1)
	async.Sleep(ctx, delay)
	return errConnectingTooFast
}
