package config

import (
	"reflect"
	"strings"
	"testing"
)

// settings parses "key=value" words.
func settings(words string) map[string]string {
	parsed := map[string]string{}
	for _, word := range strings.Fields(words) {
		name, value, _ := strings.Cut(word, "=")
		parsed[name] = value
	}
	return parsed
}

func broker(t *testing.T, words string) *Broker {
	t.Helper()
	b, err := FromMap(settings(words))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func load(t *testing.T, sources Sources) (*Broker, []Notice) {
	t.Helper()
	b, notices, err := Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	return b, notices
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func failsWith(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: error = %v, want one containing %q", what, err, want)
	}
}

// voter is node 1 of three.
const voter = "node.id=1 controller.quorum.voters=1@a:9093,2@b:9093,3@c:9093 "
