package acl

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/security"
)

// Subject is who asks, and from where.
type Subject struct {
	Principal security.Principal
	Host      netip.Addr
}

var everyUser = security.User(wildcard)

// Authorizer answers from the ACLs of the last image that it was given. It is safe for concurrent use.
type Authorizer struct {
	allowUnlisted bool
	version       atomic.Uint64

	mu    sync.RWMutex
	image *metadata.Image
	rules map[string]*rule // by record name
	// A check reads only its own principal's rules, so its cost does not grow with other people's.
	byHolder indexes[holder]
	byType   indexes[kmsg.ACLResourceType] // kept only for allowUnlisted
}

type holder struct {
	principal security.Principal
	resources kmsg.ACLResourceType
}

// New returns an authorizer that allows nothing until its first image. With allowUnlisted, a
// resource that no ACL covers is open to everyone.
func New(allowUnlisted bool) *Authorizer {
	return &Authorizer{allowUnlisted: allowUnlisted, rules: map[string]*rule{}, byHolder: indexes[holder]{}, byType: indexes[kmsg.ACLResourceType]{}}
}

// SetImage takes in what has changed since the last image. Calls must not overlap. After an error
// nothing is allowed, since the ACL that could not be read may be a denial.
func (a *Authorizer) SetImage(image *metadata.Image) error {
	names := records.Changed(a.image, image)
	changed := make([]*rule, len(names))
	var failure error
	for i, name := range names {
		stored, err := records.Get(image, name)
		if stored != nil && err == nil {
			changed[i] = newRule(stored.binding())
			err = changed[i].Validate()
		}
		if err != nil {
			failure, image, names = fmt.Errorf("ACL %s cannot be used: %w", name, err), nil, nil
			break
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, name := range names {
		a.replace(name, changed[i])
	}
	if a.image == nil || image == nil || len(names) > 0 {
		a.version.Add(1)
	}
	if a.image = image; image == nil {
		for name := range a.rules {
			a.replace(name, nil)
		}
	}
	return failure
}

func (a *Authorizer) replace(name string, next *rule) {
	if old := a.rules[name]; old != nil {
		a.index(old, -1)
		delete(a.rules, name)
	}
	if next != nil {
		a.index(next, 1)
		a.rules[name] = next
	}
}

func (a *Authorizer) index(r *rule, delta int) {
	principal, _ := security.ParsePrincipal(r.Principal)
	a.byHolder.update(holder{principal, r.Type}, r, delta)
	if a.allowUnlisted {
		a.byType.update(r.Type, r, delta)
	}
}

func (a *Authorizer) indexesOf(who security.Principal, resources kmsg.ACLResourceType) [2]*patternIndex {
	return [...]*patternIndex{a.byHolder[holder{who, resources}], a.byHolder[holder{everyUser, resources}]}
}

// Allowed returns what the subject may do to a resource. A denial beats any allowance.
func (a *Authorizer) Allowed(who Subject, resource Resource) Operations {
	a.mu.RLock()
	defer a.mu.RUnlock()
	var allowed, denied Operations
	for _, index := range a.indexesOf(who.Principal, resource.Type) {
		for set := range index.covering(resource.Name) {
			for _, r := range set {
				switch {
				case !r.appliesTo(who.Host):
				case r.Permission == deny:
					denied |= r.operations
				default:
					allowed |= r.operations
				}
			}
		}
	}
	if allowed|denied == 0 && a.isOpen(resource) {
		return everything
	}
	return allowed &^ denied
}

func (a *Authorizer) isOpen(resource Resource) bool {
	if !a.allowUnlisted || a.image == nil {
		return false
	}
	for set := range a.byType[resource.Type].covering(resource.Name) {
		if len(set) > 0 {
			return false
		}
	}
	return true
}

// MayWriteSomeTopic reports whether there is a topic, existing or not, that the subject may write to.
func (a *Authorizer) MayWriteSomeTopic(who Subject) bool {
	// No topic has this ending, so only prefixes and wildcards cover a name that does.
	const anyEnding = "\x00"
	candidates := []string{anyEnding}
	a.mu.RLock()
	for _, index := range a.indexesOf(who.Principal, kmsg.ACLResourceTypeTopic) {
		for r := range index.rules() {
			if r.Permission != allow || !r.operations.Has(Write) {
				continue
			}
			if r.Kind == prefixed {
				candidates = append(candidates, r.Name+anyEnding)
			} else if r.Name != wildcard {
				candidates = append(candidates, r.Name)
			}
		}
	}
	a.mu.RUnlock()
	return slices.ContainsFunc(candidates, func(name string) bool { return a.Allowed(who, Topic(name)).Has(Write) })
}

// Find returns the bindings that a filter selects, with those of one pattern together.
func (a *Authorizer) Find(filter *Filter) []Binding {
	var found []Binding
	a.mu.RLock()
	for _, r := range a.rules {
		if filter.Matches(&r.Binding) {
			found = append(found, r.Binding)
		}
	}
	a.mu.RUnlock()
	slices.SortFunc(found, compare)
	return found
}

// View is the topics on which one subject may do one operation, as the ACLs change. Views can be
// compared. The zero value includes every topic.
type View struct {
	authorizer *Authorizer
	who        Subject
	operation  Operation
}

// View returns the topics on which who may do op.
func (a *Authorizer) View(who Subject, op Operation) View { return View{a, who, op} }

// Includes reports whether the topic is in the view.
func (v View) Includes(topic string) bool {
	return v.authorizer == nil || v.authorizer.Allowed(v.who, Topic(topic)).Has(v.operation)
}

// Version changes whenever an answer may have. It is never 0.
func (a *Authorizer) Version() uint64 { return a.version.Load() + 1 }

// Version is the authorizer's, or 0 for the zero View.
func (v View) Version() uint64 {
	if v.authorizer == nil {
		return 0
	}
	return v.authorizer.Version()
}
