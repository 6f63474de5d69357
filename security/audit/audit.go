// Package audit records who was refused what, and who changed what.
package audit

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
)

// LoggerName marks the entries that a logger should write whatever its level and sampling.
const LoggerName = "audit"

// Within a Period, each distinct denial is written once, up to these counts. The rest are only counted.
const (
	Period              = time.Minute
	maxDenials          = 1000
	maxDenialsPerHolder = 100

	maxTextBytes = 300
)

// Request says who sent what.
type Request struct {
	acl.Subject
	Listener, ClientID, API string
}

// Log is safe for concurrent use.
type Log struct {
	core zapcore.Core
	now  func() time.Time

	mu       sync.Mutex
	written  map[denial]bool
	tallies  map[security.Principal]*tally
	overflow int // denials of principals that have no tally
}

type denial struct {
	principal security.Principal
	host      netip.Addr
	operation acl.Operation
	resource  acl.Resource
}

type tally struct{ written, omitted int }

// New returns a log that writes to logger. Call EndPeriod once every Period.
func New(logger *zap.Logger, now func() time.Time) *Log {
	return &Log{core: logger.Core(), now: now, written: map[denial]bool{}, tallies: map[security.Principal]*tally{}}
}

// Denied records a refusal.
func (l *Log) Denied(req Request, op acl.Operation, resource acl.Resource) {
	resource.Name = clipped(resource.Name)
	if l.admit(denial{req.Principal, req.Host, op, resource}) {
		l.write(zap.WarnLevel, "denied", req.fields(zap.Stringer("operation", op), zap.Stringer("type", resource.Type), zap.String("name", resource.Name)))
	}
}

func (l *Log) admit(d denial) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, full := l.tallies[d.principal], len(l.written) >= maxDenials
	switch {
	case t == nil && full:
		l.overflow++
		return false
	case t == nil:
		t = new(tally)
		l.tallies[d.principal] = t
	case full || l.written[d] || t.written >= maxDenialsPerHolder:
		t.omitted++
		return false
	}
	d.resource.Name = strings.Clone(d.resource.Name) // It may be the start of a long string.
	l.written[d] = true
	t.written++
	return true
}

// EndPeriod writes how many denials were left out, and starts to count anew.
func (l *Log) EndPeriod() {
	l.mu.Lock()
	tallies, overflow := l.tallies, l.overflow
	l.written, l.tallies, l.overflow = map[denial]bool{}, map[security.Principal]*tally{}, 0
	l.mu.Unlock()
	omitted := func(who string, count int) {
		if count > 0 {
			l.write(zap.WarnLevel, "more denials", []zap.Field{zap.String("principal", clipped(who)), zap.Int("count", count)})
		}
	}
	for _, who := range slices.SortedFunc(maps.Keys(tallies), func(a, b security.Principal) int { return cmp.Compare(a.String(), b.String()) }) {
		omitted(who.String(), tallies[who].omitted)
	}
	omitted("others", overflow)
}

// Changed records an administrative change. The details must hold no secret.
func (l *Log) Changed(req Request, details ...zap.Field) {
	l.write(zap.InfoLevel, "changed", req.fields(details...))
}

func (r Request) fields(more ...zap.Field) []zap.Field {
	return append([]zap.Field{
		zap.String("principal", clipped(r.Principal.String())), zap.Stringer("host", r.Host), zap.String("listener", r.Listener),
		zap.String("client", clipped(r.ClientID)), zap.String("api", r.API),
	}, more...)
}

// write goes to the core, because a zap.Logger drops what is below its level without asking.
func (l *Log) write(level zapcore.Level, message string, fields []zap.Field) {
	l.core.Check(zapcore.Entry{LoggerName: LoggerName, Time: l.now(), Level: level, Message: message}, nil).Write(fields...)
}

func clipped(text string) string { return text[:min(len(text), maxTextBytes)] }
