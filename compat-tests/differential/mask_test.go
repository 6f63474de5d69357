package differential

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var (
	began = time.Now().UnixMilli()
	// t0 starts the timestamps that cases choose. They are compared exactly, unlike a broker's clock.
	t0 = began - time.Hour.Milliseconds()

	generatedID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$|^[A-Za-z0-9_-]{22}$`)
)

// identities are the fields that tell a list's entries apart. Clients find entries by them, and Kafka
// often lists in hash order, so order is compared only in the lists named by ordered.
var (
	identities = []string{
		"Topic", "TopicID", "Partition", "Group", "GroupID", "Key", "Name", "TransactionalID", "MemberID", "ResourceName",
		"ApiKey", "Dir", "NodeID", "ReplicaID", "ProducerID", "Feature", "Mechanism", "User",
	}
	ordered = []string{"Replicas", "ConfigSynonyms", "AbortedTransactions", "Batches", "Records", "Headers", "AcquiredRecords"}
)

// masker turns replies into trees, hiding what two correct brokers cannot share. An ID becomes an
// alias, so a reply that names the wrong topic, producer or member still differs.
type masker struct {
	prefix  string
	ownOnly bool
	aliases map[any]string
}

func (m *masker) alias(kind string, id any) string {
	if m.aliases[id] == "" {
		m.aliases[id] = fmt.Sprintf("<%s %d>", kind, len(m.aliases)+1)
	}
	return m.aliases[id]
}

// mask handles the fields that are not compared as they are. owner is the name of the struct's type.
func (m *masker) mask(owner, field string, v reflect.Value) (masked any, ok bool) {
	positive := v.CanInt() && v.Int() > 0 || v.CanUint() && v.Uint() > 0
	switch {
	case strings.HasSuffix(field, "ErrorMessage"):
		return "<wording>", true
	case field == "Documentation" && !v.IsNil():
		return "<wording>", true
	case strings.HasSuffix(field, "ErrorCode"):
		return h.CodeName(kerr.TypedErrorForCode(int16(v.Int()))), true
	case field == "ApiKey":
		return kmsg.NameForKey(int16(v.Int())), true
	case (field == "RecordBatches" || field == "Records" && strings.HasPrefix(owner, "ShareFetch")) && v.Len() > 0:
		return m.describe(owner, "Batches", reflect.ValueOf(decodeBatches(v.Bytes()))), true
	case strings.HasSuffix(field, "ProducerID") && v.Int() >= 0:
		return m.alias("producer", v.Int()), true
	case field == "TopicID" && !v.IsZero():
		return m.alias("topic", v.Interface()), true
	case field == "Dir":
		return filepath.Base(v.String()), true
	case field == "ClusterID" && !v.IsZero():
		return "<cluster>", true
	case positive && (strings.HasSuffix(field, "Timestamp") || field == "LogAppendTime"):
		if v.Int() >= began {
			return "<now>", true
		}
		return fmt.Sprintf("t0%+d", v.Int()-t0), true
	case positive && slices.Contains([]string{"Port", "SessionID", "TotalBytes", "UsableBytes", "FinalizedFeaturesEpoch", "ControllerID"}, field),
		positive && field == "NodeID" && strings.HasPrefix(owner, "FindCoordinator"),
		positive && strings.HasPrefix(owner, "DescribeQuorum") && slices.Contains([]string{"LeaderID", "LeaderEpoch", "HighWatermark", "LogEndOffset"}, field):
		return "<positive>", true
	}
	return nil, false
}

func (m *masker) describe(owner, field string, v reflect.Value) any {
	if masked, ok := m.mask(owner, field, v); ok {
		return masked
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return "null"
		}
		return m.describe(owner, field, v.Elem())
	case reflect.Struct:
		return m.describeStruct(v)
	case reflect.Slice:
		return m.describeList(owner, field, v)
	case reflect.Array:
		if v.IsZero() {
			return "0"
		}
		return "<ID>"
	case reflect.String:
		text := strings.ReplaceAll(v.String(), m.prefix, "")
		if field == "MemberID" || field == "LeaderID" || field == "Leader" {
			text = generatedID.ReplaceAllStringFunc(text, func(id string) string { return m.alias("member", id) })
		}
		return fmt.Sprintf("%.80q", text)
	}
	return fmt.Sprint(v.Interface())
}

func (m *masker) describeStruct(v reflect.Value) any {
	if tags, ok := v.Interface().(kmsg.Tags); ok {
		return fmt.Sprint(tags.Len())
	}
	fields := tree{}
	for field, value := range v.Fields() {
		fields["."+field.Name] = m.describe(v.Type().Name(), field.Name, value)
	}
	return fields
}

func (m *masker) describeList(owner, field string, v reflect.Value) any {
	kind := v.Type().Elem().Kind()
	switch {
	case v.IsNil():
		return "null"
	case kind == reflect.Uint8:
		return fmt.Sprintf("%q", v.Bytes())
	case kind != reflect.Struct:
		var items []string
		for _, item := range v.Seq2() {
			items = append(items, fmt.Sprint(m.describe(owner, "", item)))
		}
		if !slices.Contains(ordered, field) {
			slices.Sort(items)
		}
		return fmt.Sprint(items)
	}
	entries := tree{}
	for i := range v.Len() {
		if m.ownOnly && m.foreign(v.Index(i)) {
			continue
		}
		entry := m.describeStruct(v.Index(i)).(tree)
		key := identity(entry)
		if slices.Contains(ordered, field) {
			key = fmt.Sprint(i)
		}
		entries[unused(entries, "["+key+"]")] = entry
	}
	if len(entries) == 0 && m.ownOnly {
		return "null"
	}
	return entries
}

func identity(entry tree) string {
	for _, field := range identities {
		if id, ok := entry["."+field].(string); ok && id != `""` && id != "null" {
			return strings.Trim(id, `"`)
		}
	}
	return ""
}

// foreign reports whether an entry of a listing is about another script's topic, group or transaction.
func (m *masker) foreign(entry reflect.Value) bool {
	for _, field := range []string{"Topic", "Group", "TransactionalID", "Name", "User"} {
		if name := reflect.Indirect(entry.FieldByName(field)); name.IsValid() {
			return !strings.HasPrefix(name.String(), m.prefix)
		}
	}
	return false
}

// batch is a fetched batch without its length and checksum, which cover IDs and times.
type batch struct {
	FirstOffset, FirstTimestamp, MaxTimestamp, ProducerID int64
	LeaderEpoch, LastOffsetDelta, FirstSequence           int32
	Attributes, ProducerEpoch                             int16
	Records                                               []kmsg.Record
}

// dropIdleAborts removes the aborted transactions that start after the fetched records. Kafka lists
// some, depending on its segments and index, and no consumer looks at them.
func dropIdleAborts(reply *kmsg.FetchResponse) {
	for _, topic := range reply.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			if batches := decodeBatches(p.RecordBatches); len(batches) > 0 {
				last := batches[len(batches)-1]
				p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
					return a.FirstOffset > last.FirstOffset+int64(last.LastOffsetDelta)
				})
			}
		}
	}
}

// decodeBatches ignores a cut batch at the end, as consumers do.
func decodeBatches(data []byte) []batch {
	const lengthAt, lengthEnd = 8, 12
	batches := []batch{}
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break
		}
		var b h.Batch
		must(b.ReadFrom(data[:size]))
		if !slices.Equal(b.Bytes(), data[:size]) {
			panic(fmt.Sprint("wrong checksum in the batch at offset ", b.FirstOffset))
		}
		records, err := b.Decode()
		must(err)
		batches = append(batches, batch{
			b.FirstOffset, b.FirstTimestamp, b.MaxTimestamp, b.ProducerID,
			b.PartitionLeaderEpoch, b.LastOffsetDelta, b.FirstSequence, b.Attributes, b.ProducerEpoch, records,
		})
		data = data[size:]
	}
	return batches
}
