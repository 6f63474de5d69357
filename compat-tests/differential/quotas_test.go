package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

type (
	quotaOp    = kmsg.AlterClientQuotasRequestEntryOp
	quotaMatch = kmsg.DescribeClientQuotasRequestComponent
)

// quotaOf takes an entity as "user=a client-id", where no name is the default.
func quotaOf(entity string, ops ...quotaOp) kmsg.AlterClientQuotasRequestEntry {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for part := range strings.FieldsSeq(entity) {
		kind, name := h.SplitSetting(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return entry
}

func alterQuotas(entries ...kmsg.AlterClientQuotasRequestEntry) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: entries}
}

func exactly(kind, name string) quotaMatch { return quotaMatch{EntityType: kind, Match: &name} }

func describeQuotas(strict bool, components ...quotaMatch) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Strict: strict, Components: components}
}

// noteQuotas records the script's own quotas among those that a filter selects. Kafka lists them in no order.
func (r *run) noteQuotas(label string, strict bool, components ...quotaMatch) {
	r.barrier()
	var found []string
	for _, entry := range peek(r, describeQuotas(strict, components...)).Entries {
		var words []string
		for _, part := range entry.Entity {
			if words = append(words, part.Type); part.Name != nil {
				words[len(words)-1] += "=" + *part.Name
			}
		}
		for _, value := range entry.Values {
			words = append(words, fmt.Sprint(value.Key, "=", value.Value))
		}
		if slices.Sort(words); strings.Contains(fmt.Sprint(words), r.prefix) {
			found = append(found, fmt.Sprint(words))
		}
	}
	slices.Sort(found)
	r.transcript.note(label, strings.ReplaceAll(fmt.Sprint(found), r.prefix, ""))
}

func alterClientQuotasCase(r *run, _ int16) {
	user := "user=" + r.name("u")
	try := func(label, entity string, ops ...quotaOp) { ask(r, label, alterQuotas(quotaOf(entity, ops...))) }
	bytes := func(value float64) quotaOp { return quotaOp{Key: "producer_byte_rate", Value: value} }
	try("every kind", user, bytes(1), quotaOp{Key: "consumer_byte_rate", Value: 2},
		quotaOp{Key: "request_percentage", Value: 0.5}, quotaOp{Key: "controller_mutation_rate", Value: 1.5})
	try("no change", user)
	for _, value := range []float64{0, -1, 1.5, 1e30} {
		try(fmt.Sprint("rate ", value), user, bytes(value))
	}
	try("one of two is bad", user, bytes(7), quotaOp{Key: "nonsense", Value: 1})
	try("key twice", user, bytes(7), bytes(8))
	try("a user's connections", user, quotaOp{Key: "connection_creation_rate", Value: 1})
	try("remove", user, quotaOp{Key: "consumer_byte_rate", Remove: true}, quotaOp{Key: "nonsense", Remove: true})
	for _, entity := range []string{"", "user=", "group=g", "ip=192.0.2.1", "ip=192.0.2.1 user=u"} {
		try("entity "+entity, entity, bytes(1))
	}
	for _, value := range []float64{1, 1.5, 1 << 40} {
		try(fmt.Sprint("connections ", value), "ip=192.0.2.1", quotaOp{Key: "connection_creation_rate", Value: value})
	}
	try("host name", "ip=localhost", quotaOp{Key: "connection_creation_rate", Remove: true})
	ask(r, "validate only", with(alterQuotas(quotaOf(user, bytes(9))), func(q *kmsg.AlterClientQuotasRequest) { q.ValidateOnly = true }))
	ask(r, "nothing", alterQuotas())
	r.noteQuotas("what is left", false)
	ask(r, "entity twice", alterQuotas(quotaOf(user+"2", bytes(1)), quotaOf(user+"2", bytes(2))))
}

func describeClientQuotasCase(r *run, _ int16) {
	u, c := r.name("u"), r.name("c")
	for i, entity := range []string{"user=" + u, "user=" + u + " client-id", "user=" + u + " client-id=" + c, "user client-id=" + c, "client-id=" + c} {
		peek(r, alterQuotas(quotaOf(entity, quotaOp{Key: "producer_byte_rate", Value: float64(i + 1)})))
	}
	byDefault := func(kind string) quotaMatch {
		return quotaMatch{EntityType: kind, MatchType: kmsg.QuotasMatchTypeDefault}
	}
	byAny := func(kind string) quotaMatch { return quotaMatch{EntityType: kind, MatchType: kmsg.QuotasMatchTypeAny} }
	for i, filter := range [][]quotaMatch{
		nil, {exactly("user", u)}, {exactly("client-id", c)}, {exactly("user", "")}, {byDefault("user")}, {byAny("user")}, {byAny("ip")},
		{exactly("user", u), byDefault("client-id")}, {byAny("user"), exactly("client-id", c)},
	} {
		r.noteQuotas(fmt.Sprint("filter ", i), false, filter...)
		r.noteQuotas(fmt.Sprint("strict filter ", i), true, filter...)
	}
	for label, filter := range map[string][]quotaMatch{
		"one":                 {exactly("user", u)},
		"none":                {exactly("user", r.name("unknown"))},
		"no type":             {exactly("", u)},
		"unknown type":        {exactly("group", u)},
		"type twice":          {exactly("user", u), byAny("user")},
		"exact without name":  {{EntityType: "user"}},
		"default with a name": {{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault, Match: &u}},
		"unknown match":       {{EntityType: "user", MatchType: 9}},
		"address and user":    {byAny("ip"), byAny("user")},
	} {
		ask(r, label, describeQuotas(true, filter...))
	}
}
