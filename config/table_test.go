package config

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestEveryDefaultIsValid(t *testing.T) {
	for _, table := range tables {
		for _, s := range table.sorted {
			if s.initial == null {
				continue
			}
			clean, err := s.validate(s.initial)
			equal(t, s.name, fmt.Sprint(clean, err), fmt.Sprint(s.initial, nil))
		}
	}
}

func TestEveryFieldIsFilledFromAnHonouredRow(t *testing.T) {
	for target, scope := range map[reflect.Type]Scope{
		reflect.TypeFor[Broker](): ScopeBroker, reflect.TypeFor[Etcd](): ScopeBroker, reflect.TypeFor[Access](): ScopeBroker,
		reflect.TypeFor[Topic](): ScopeTopic, reflect.TypeFor[Group](): ScopeGroup,
	} {
		for field := range target.Fields() {
			name, tagged := field.Tag.Lookup("setting")
			if s := tables[scope].byName[name]; tagged && (s == nil || s.class != honoured) {
				t.Errorf("%s.%s: %s is not an honoured %s setting", target, field.Name, name, scope)
			}
		}
	}
}

// Decoding trusts validation and panics otherwise, so whatever is accepted must decode.
func TestAcceptedValuesDecode(t *testing.T) {
	base, accepted := broker(t, ""), 0
	for scope, table := range tables {
		for _, s := range table.sorted {
			for _, value := range []string{"", ",", "-2", "-1", "0", "0.5", "1e400", "true", "*", "x", maxInt, maxLong} {
				if s.class != honoured {
					break
				}
				if next, err := base.Alter(Scope(scope), nil, []Change{{s.name, OpSet, &value}}); err == nil {
					base.WithDynamic(next, nil).Topic(next, 3)
					base.Group(next)
				}
				if _, err := FromMap(map[string]string{s.name: value}); err == nil {
					accepted++
				}
			}
		}
	}
	if accepted == 0 {
		t.Error("no value was accepted, so nothing was decoded")
	}
}

var update = flag.Bool("update", false, "rewrite docs/settings.md")

func TestReferencePageIsCurrent(t *testing.T) {
	const path = "../docs/settings.md"
	want := referencePage()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is out of date (read error: %v); run: go test ./config -run ReferencePage -update", path, err)
	}
}

func referencePage() string {
	page := `# Settings

Every setting that weir knows. [Configuration](configuration.md) explains where to set them.
This page is generated from the table in ` + "`config/`" + ` by ` + "`go test ./config -run ReferencePage -update`" + `.

A broker setting marked live can be changed on a running cluster, as can every topic and group setting.
`
	for scope, title := range []string{"Broker", "Topic", "Group"} {
		page += "\n## " + title + " settings\n\n| Name | Type | Default | Meaning |\n|---|---|---|---|\n"
		for _, s := range tables[scope].sorted {
			if s.class == honoured {
				page += referenceRow(s)
			}
		}
	}
	page += "\n## Refused settings\n\nAny value but Kafka's default stops start-up, or fails the request that sets it.\n" + referenceByReason(refused)
	return page + "\n## Settings without effect\n\nThese are accepted, and named in a log line.\n" + referenceByReason(inert)
}

func referenceRow(s *setting) string {
	initial := "`" + s.initial + "`"
	switch s.initial {
	case null, "":
		initial = ""
	case maxInt, maxLong, "1.7976931348623157E308":
		initial = "no limit"
	}
	kind, meaning := strings.ToLower(s.kind.String()), s.doc
	if s.dynamic {
		kind += ", live"
	}
	if s.allowed != "" {
		meaning += " Must be " + strings.ReplaceAll(s.allowed, "*", "`*`") + "."
	}
	var names []string
	for _, f := range s.fallbacks {
		names = append(names, "`"+f.name+"`")
	}
	if len(names) > 0 {
		meaning += " Falls back to the broker's " + strings.Join(names, ", then ") + "."
	}
	return fmt.Sprintf("| `%s` | %s | %s | %s |\n", s.name, kind, initial, meaning)
}

func referenceByReason(c class) string {
	section := "\n| Reason | Scope | Names |\n|---|---|---|\n"
	for scope, table := range tables {
		var reasons []string
		names := map[string][]string{}
		for _, s := range table.sorted {
			if s.class != c {
				continue
			}
			if !slices.Contains(reasons, s.doc) {
				reasons = append(reasons, s.doc)
			}
			names[s.doc] = append(names[s.doc], "`"+s.name+"`")
		}
		for _, reason := range reasons {
			section += fmt.Sprintf("| %s | %s | %s |\n", reason, Scope(scope), strings.Join(names[reason], ", "))
		}
	}
	return section
}
