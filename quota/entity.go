// Package quota holds clients' quotas and measures their use. Time is an argument.
package quota

import (
	"cmp"
	"fmt"
	"net/netip"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

const maxNameBytes = 1024

// Match is how an entity selects by one of user, client ID and address. The zero value does not.
type Match struct {
	Set bool `json:"set"`
	// Name is empty for the default: whoever has no quota by name.
	Name string `json:"name,omitempty"`
}

var byDefault = Match{Set: true}

// Entity is whom a quota applies to: a user, a client ID, both, or an address.
type Entity struct {
	User     Match `json:"user,omitzero"`
	ClientID Match `json:"clientID,omitzero"`
	IP       Match `json:"ip,omitzero"`
}

// Component is one part of an entity as the protocol gives it. A nil name is the default.
type Component = kmsg.AlterClientQuotasRequestEntryEntity

var entityTypes = [...]string{"user", "client-id", "ip"}

const unknownType = "%.40q is not one of the entity types user, client-id and ip"

var errMixed = invalid("an ip cannot be combined with a user or client-id")

func (e *Entity) part(entityType string) *Match {
	for i, part := range [...]*Match{&e.User, &e.ClientID, &e.IP} {
		if entityTypes[i] == entityType {
			return part
		}
	}
	return nil
}

func (e *Entity) isMixed() bool { return e.IP.Set && (e.User.Set || e.ClientID.Set) }

// ParseEntity returns INVALID_REQUEST, with the cause, unless the components make an entity.
func ParseEntity(components []Component) (e Entity, err error) {
	for _, c := range components {
		part := e.part(c.Type)
		switch {
		case part == nil:
			return e, invalid(unknownType, c.Type)
		case part.Set:
			return e, invalid("the entity has %s twice", c.Type)
		case c.Name == nil:
			*part = byDefault
		case *c.Name == "" || len(*c.Name) > maxNameBytes || !utf8.ValidString(*c.Name):
			return e, invalid("the name of a %s must be UTF-8 of 1 to %d bytes", c.Type, maxNameBytes)
		default:
			*part = Match{Set: true, Name: *c.Name}
		}
	}
	switch given := e.IP.Name; {
	case e == Entity{}:
		return e, invalid("the entity is empty")
	case e.isMixed():
		return e, errMixed
	case given != "":
		if e.IP.Name = canonicalAddress(given); e.IP.Name == "" {
			return e, invalid("%.60q is not an IP address; weir does not resolve host names for quotas", given)
		}
	}
	return e, nil
}

// canonicalAddress returns "" unless text is an address.
func canonicalAddress(text string) string {
	address, err := netip.ParseAddr(text)
	if err != nil {
		return ""
	}
	return addressName(address)
}

func addressName(address netip.Addr) string { return address.Unmap().WithZone("").String() }

// Components is the reverse of ParseEntity.
func (e Entity) Components() (components []Component) {
	for _, entityType := range entityTypes {
		if part := e.part(entityType); *part == byDefault {
			components = append(components, Component{Type: entityType})
		} else if part.Set {
			components = append(components, Component{Type: entityType, Name: &part.Name})
		}
	}
	return components
}

func (e Entity) String() (text string) {
	for _, c := range e.Components() {
		if text != "" {
			text += ","
		}
		if text += c.Type + "="; c.Name == nil {
			text += "<default>"
		} else {
			text += fmt.Sprintf("%q", *c.Name)
		}
	}
	return text
}

// Filter selects entities for DescribeClientQuotas.
type Filter struct {
	wanted Entity
	anyOf  Entity // its parts are set where every name, and the default, will do
	strict bool
}

// ParseFilter reads a request. With strict, an entity may have no part that the request does not name.
func ParseFilter(components []kmsg.DescribeClientQuotasRequestComponent, strict bool) (f Filter, err error) {
	f.strict = strict
	for _, c := range components {
		part := f.wanted.part(c.EntityType)
		switch {
		case c.EntityType == "" || part != nil && part.Set:
			return f, invalid("each component of a filter needs an entity type of its own")
		case part == nil:
			return f, protocol.Errorf(kerr.UnsupportedVersion, unknownType, c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return f, invalid("unknown match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return f, invalid("an exact match needs a name, and no other kind takes one")
		}
		*part, f.anyOf.part(c.EntityType).Set = byDefault, c.MatchType == kmsg.QuotasMatchTypeAny
		if c.Match != nil {
			part.Name = cmp.Or(*c.Match, "\xff") // The empty name is nobody's, and must not select the default.
		}
	}
	if f.wanted.isMixed() {
		return f, errMixed
	}
	f.wanted.IP.Name = cmp.Or(canonicalAddress(f.wanted.IP.Name), f.wanted.IP.Name)
	return f, nil
}

func (f *Filter) matches(e Entity) bool {
	for _, entityType := range entityTypes {
		wanted, has := *f.wanted.part(entityType), *e.part(entityType)
		switch {
		case f.anyOf.part(entityType).Set:
			if !has.Set {
				return false
			}
		case (wanted.Set || f.strict) && wanted != has:
			return false
		}
	}
	return true
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(kerr.InvalidRequest, format, args...)
}
