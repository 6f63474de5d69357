package differential

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// tree is a reply, or part of one, after masking. Each value is a string or another tree.
type tree = map[string]any

// transcript is what one cluster answered to a script.
type transcript struct {
	masker
	labels   []string
	steps    tree
	answered map[apiVersion]bool
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

func newTranscript(prefix string) *transcript {
	return &transcript{masker: masker{prefix: prefix, aliases: map[any]string{}}, steps: tree{}, answered: map[apiVersion]bool{}}
}

func (t *transcript) add(label string, reply kmsg.Response, ownOnly bool) {
	t.answered[apiVersion{kmsg.Key(reply.Key()), reply.GetVersion()}] = true
	t.ownOnly = ownOnly
	if fetched, ok := reply.(*kmsg.FetchResponse); ok {
		dropIdleAborts(fetched)
	}
	t.note(label, t.describe("", "", reflect.ValueOf(reply)))
}

func (t *transcript) note(label string, value any) {
	label = unused(t.steps, label)
	t.labels, t.steps[label] = append(t.labels, label), value
}

func unused(in tree, key string) string {
	for in[key] != nil {
		key += "'"
	}
	return key
}

// mismatch is one field that differs.
type mismatch struct{ step, path, subject, reference string }

func (m mismatch) String() string {
	return fmt.Sprintf("%s: %s is %s, on Kafka %s", m.step, m.path, m.subject, m.reference)
}

func (t *transcript) against(reference *transcript) (found []mismatch) {
	labels := slices.Clone(t.labels)
	for _, label := range reference.labels {
		if t.steps[label] == nil {
			labels = append(labels, label)
		}
	}
	for _, label := range labels {
		found = append(found, differing(label, "reply", t.steps[label], reference.steps[label])...)
	}
	return found
}

func differing(step, path string, subject, reference any) (found []mismatch) {
	ours, oursIsTree := subject.(tree)
	theirs, theirsIsTree := reference.(tree)
	if !oursIsTree || !theirsIsTree {
		if oursIsTree || theirsIsTree || subject != reference {
			found = append(found, mismatch{step, path, summary(subject), summary(reference)})
		}
		return found
	}
	fields := maps.Clone(ours)
	maps.Copy(fields, theirs)
	if ours[".ErrorCode"] != theirs[".ErrorCode"] {
		fields = tree{".ErrorCode": nil} // The other fields follow from it.
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		found = append(found, differing(step, strings.TrimPrefix(path+field, "reply."), ours[field], theirs[field])...)
	}
	return found
}

func summary(value any) string {
	switch value := value.(type) {
	case nil:
		return "absent"
	case tree:
		return fmt.Sprintf("%.300s", strings.ReplaceAll(fmt.Sprint(value), "map[", "["))
	}
	return fmt.Sprint(value)
}

// hasCode reports whether an error code appears anywhere in a reply.
func hasCode(reply kmsg.Response, code *kerr.Error) bool {
	var search func(reflect.Value) bool
	search = func(v reflect.Value) bool {
		switch v.Kind() {
		case reflect.Struct:
			for field, value := range v.Fields() {
				if field.Name == "ErrorCode" && value.Int() == int64(code.Code) || search(value) {
					return true
				}
			}
		case reflect.Slice:
			for i := 0; i < v.Len() && v.Type().Elem().Kind() == reflect.Struct; i++ {
				if search(v.Index(i)) {
					return true
				}
			}
		}
		return false
	}
	return search(reflect.ValueOf(reply).Elem())
}
