package acl

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Operations is a set, with the bits that replies use for authorized operations.
type Operations int32

// Has reports whether op is in the set.
func (s Operations) Has(op Operation) bool { return s&(1<<op) != 0 }

const (
	everything       Operations = -1
	impliesDescribe  Operations = 1<<Read | 1<<Write | 1<<Delete | 1<<Alter
	commonOperations Operations = 1<<Describe | 1<<DescribeConfigs | 1<<AlterConfigs
)

// Supported returns the operations that have a meaning for the resource.
func (r Resource) Supported() Operations {
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		return commonOperations | impliesDescribe | 1<<Create
	case kmsg.ACLResourceTypeGroup:
		return commonOperations | 1<<Read | 1<<Delete
	case kmsg.ACLResourceTypeCluster:
		return commonOperations | 1<<Create | 1<<Alter | 1<<ClusterAction | 1<<IdempotentWrite
	default:
		return 1<<Describe | 1<<Write
	}
}

// rule is a binding made ready for checks.
type rule struct {
	Binding
	network    netip.Prefix // not valid for "*", or for a host that is no address and so matches nobody
	operations Operations   // allowed or denied, with those that an allowance implies
}

func newRule(b Binding) *rule {
	r := &rule{Binding: b, operations: 1 << b.Operation}
	r.network, _ = parseHost(b.Host)
	switch {
	case b.Operation == kmsg.ACLOperationAll:
		r.operations = everything
	case b.Permission == allow && impliesDescribe.Has(b.Operation):
		r.operations |= 1 << Describe
	case b.Permission == allow && b.Operation == AlterConfigs:
		r.operations |= 1 << DescribeConfigs
	}
	return r
}

func (r *rule) appliesTo(host netip.Addr) bool {
	return r.Host == wildcard || r.network.Contains(host.WithZone(""))
}

// patternIndex finds the patterns of one resource type that cover a name. That takes two lookups,
// and one more for each length that a prefix has. A nil index is empty.
type patternIndex struct {
	literal, prefixed map[string]ruleSet
	lengths           []prefixLength // rising
	size              int
}

type ruleSet []*rule

type prefixLength struct{ bytes, rules int }

func (x *patternIndex) covering(name string) iter.Seq[ruleSet] {
	return func(yield func(ruleSet) bool) {
		if x == nil || !yield(x.literal[name]) || !yield(x.literal[wildcard]) {
			return
		}
		for _, length := range x.lengths {
			if length.bytes > len(name) || !yield(x.prefixed[name[:length.bytes]]) {
				return
			}
		}
	}
}

func (x *patternIndex) rules() iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		if x == nil {
			return
		}
		for _, byName := range [...]map[string]ruleSet{x.literal, x.prefixed} {
			for _, set := range byName {
				for _, r := range set {
					if !yield(r) {
						return
					}
				}
			}
		}
	}
}

// update adds a rule or, with a delta of -1, takes it out.
func (x *patternIndex) update(r *rule, delta int) {
	byName := x.literal
	if x.size += delta; r.Kind == prefixed {
		byName = x.prefixed
		i, found := slices.BinarySearchFunc(x.lengths, len(r.Name), func(l prefixLength, bytes int) int { return l.bytes - bytes })
		if !found {
			x.lengths = slices.Insert(x.lengths, i, prefixLength{bytes: len(r.Name)})
		}
		if x.lengths[i].rules += delta; x.lengths[i].rules == 0 {
			x.lengths = slices.Delete(x.lengths, i, i+1)
		}
	}
	if set := byName[r.Name]; delta > 0 {
		byName[r.Name] = append(set, r)
	} else if i := slices.Index(set, r); len(set) > 1 {
		byName[r.Name] = slices.Delete(set, i, i+1)
	} else {
		delete(byName, r.Name)
	}
}

// indexes keeps a patternIndex for each key that has rules.
type indexes[K comparable] map[K]*patternIndex

func (all indexes[K]) update(key K, r *rule, delta int) {
	if all[key] == nil {
		all[key] = &patternIndex{literal: map[string]ruleSet{}, prefixed: map[string]ruleSet{}}
	}
	if all[key].update(r, delta); all[key].size == 0 {
		delete(all, key)
	}
}
