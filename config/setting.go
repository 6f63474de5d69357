package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Scope is the kind of resource that a setting configures.
type Scope int

// The scopes.
const (
	ScopeBroker Scope = iota
	ScopeTopic
	ScopeGroup
)

func (s Scope) String() string { return [...]string{"broker", "topic", "group"}[s] }

// class says what weir does with a setting's value.
type class int

const (
	honoured class = iota // the value takes effect
	inert                 // the value has no meaning here; it is accepted and named in the log
	refused               // the feature is missing, so only the default is accepted
)

const (
	boolean  = kmsg.ConfigTypeBoolean
	text     = kmsg.ConfigTypeString
	short    = kmsg.ConfigTypeShort
	integer  = kmsg.ConfigTypeInt
	long     = kmsg.ConfigTypeLong
	double   = kmsg.ConfigTypeDouble
	list     = kmsg.ConfigTypeList
	java     = kmsg.ConfigTypeClass
	password = kmsg.ConfigTypePassword

	null    = "\x00" // as a default: the setting has no value
	maxInt  = "2147483647"
	maxLong = "9223372036854775807"
)

// setting is a row of the table.
type setting struct {
	name      string
	kind      kmsg.ConfigType
	initial   string // the default, or null
	doc       string
	class     class
	dynamic   bool // a broker setting that can change while the node runs
	unlisted  bool // described only when it is set or asked for by name
	fallbacks []fallback
	allowed   string // what check accepts, in words
	check     func(value string) bool
}

// fallback is a broker setting that gives another setting its value, after multiplying by factor.
type fallback struct {
	name   string
	factor int64
}

func row(name string, kind kmsg.ConfigType, initial, doc string) *setting {
	return &setting{name: name, kind: kind, initial: initial, doc: doc}
}

// classed puts rows in one class, for one reason.
func classed(c class, reason string, rows ...*setting) []*setting {
	for _, s := range rows {
		s.class, s.doc = c, reason
	}
	return rows
}

// bare starts a row that classed completes.
func bare(name string, kind kmsg.ConfigType, initial string) *setting {
	return row(name, kind, initial, "")
}

func (s *setting) live() *setting   { s.dynamic = true; return s }
func (s *setting) hidden() *setting { s.unlisted = true; return s }

// from adds a broker setting to consult, after the earlier ones, when s is not set.
func (s *setting) from(name string, factor int64) *setting {
	s.fallbacks = append(s.fallbacks, fallback{name, factor})
	return s
}

func (s *setting) where(allowed string, check func(string) bool) *setting {
	s.allowed, s.check = allowed, check
	return s
}

func (s *setting) atLeast(low float64) *setting {
	return s.where(fmt.Sprintf("at least %.0f", low), inRange(low, math.Inf(1)))
}

func (s *setting) between(low, high float64) *setting {
	return s.where(fmt.Sprintf("from %.0f to %.0f", low, high), inRange(low, high))
}

func inRange(low, high float64) func(string) bool {
	return func(value string) bool {
		number, err := strconv.ParseFloat(value, 64)
		return err == nil && low <= number && number <= high
	}
}

// oneOf limits a value, or each item of a list, to choices.
func (s *setting) oneOf(choices ...string) *setting {
	joined := strings.Join(choices, ", ")
	if s.kind != list {
		return s.where("one of "+joined, func(value string) bool { return slices.Contains(choices, value) })
	}
	return s.where("a list out of "+joined, func(value string) bool {
		return !slices.ContainsFunc(splitList(value), func(item string) bool { return !slices.Contains(choices, item) })
	})
}

// oneOfAnyCase is oneOf for a value whose case does not matter. The choices are in lower case.
func (s *setting) oneOfAnyCase(choices ...string) *setting {
	exact := s.oneOf(choices...).check
	return s.where(s.allowed, func(value string) bool { return exact(strings.ToLower(value)) })
}

// canonical checks value's type and returns it as Kafka would print it.
func (s *setting) canonical(value string) (string, error) {
	value = strings.TrimSpace(value)
	switch s.kind {
	case boolean:
		if value = strings.ToLower(value); value != "true" && value != "false" {
			return "", errors.New("must be true or false")
		}
	case short, integer, long:
		bits := 16 << slices.Index([]kmsg.ConfigType{short, integer, long}, s.kind)
		number, err := strconv.ParseInt(value, 10, bits)
		if err != nil {
			return "", fmt.Errorf("must be a whole number that fits in %d bits", bits)
		}
		value = strconv.FormatInt(number, 10)
	case double:
		if number, err := strconv.ParseFloat(value, 64); err != nil || math.IsNaN(number) {
			return "", errors.New("must be a number")
		}
	case list:
		value = strings.Join(splitList(value), ",")
	default:
	}
	return value, nil
}

// validate returns value in canonical form, or an error that names the setting and what it accepts.
func (s *setting) validate(value string) (string, error) {
	clean, err := s.canonical(value)
	switch {
	case err != nil:
	case s.class == refused && clean != s.initial && (clean != "" || s.initial != null):
		err = fmt.Errorf("is not supported. %s Remove the setting", s.doc)
	case s.check != nil && !s.check(clean):
		err = errors.New("must be " + s.allowed)
	default:
		return clean, nil
	}
	if s.kind == password {
		return "", fmt.Errorf("%s %w", s.name, err)
	}
	return "", fmt.Errorf("%s=%.200q %w", s.name, value, err)
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
