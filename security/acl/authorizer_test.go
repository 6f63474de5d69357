package acl

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/security"
)

var alice = Subject{security.User("alice"), netip.MustParseAddr("10.1.2.3")}

// parse reads "permission principal host operation topic". A topic that ends in "..." is a prefix.
func parse(t testing.TB, text string) Binding {
	words := strings.Fields(text)
	name, isPrefix := strings.CutSuffix(words[4], "...")
	b := Binding{Pattern: Pattern{Topic(name), literal}, Principal: words[1], Host: words[2]}
	if isPrefix {
		b.Kind = prefixed
	}
	if b.Permission.UnmarshalText([]byte(words[0])) != nil || b.Operation.UnmarshalText([]byte(words[3])) != nil {
		t.Fatalf("cannot read %q", text)
	}
	return b
}

func changed(image *metadata.Image, change func(Binding, *metadata.Image) metadata.RecordChange, bindings ...Binding) *metadata.Image {
	draft := image.Edit()
	for _, b := range bindings {
		c := change(b, image)
		draft.SetRecord(c.Kind, c.Name, c.New)
	}
	return draft.Done()
}

func holding(t testing.TB, allowUnlisted bool, rules string) *Authorizer {
	var bindings []Binding
	for rule := range strings.FieldsFuncSeq(rules, func(r rune) bool { return r == ';' }) {
		bindings = append(bindings, parse(t, rule))
	}
	a := New(allowUnlisted)
	if err := a.SetImage(changed(metadata.Empty(), Binding.Add, bindings...)); err != nil {
		t.Fatal(err)
	}
	return a
}

func (s Operations) String() string {
	var names []string
	for op := range lastOperation {
		if (s & Topic("").Supported()).Has(op) {
			names = append(names, strings.ToLower(op.String()))
		}
	}
	return strings.Join(names, " ")
}

const everyOperation = "read write create delete alter describe describe_configs alter_configs"

func TestWhatAliceMayDoToOrders(t *testing.T) {
	for _, c := range []struct{ rules, want, wantIfOpen string }{
		{"", "", everyOperation},
		{"allow User:alice * read orders", "read describe", "read describe"},
		{"allow User:alice * write ord...", "write describe", "write describe"},
		{"allow User:* * delete *", "delete describe", "delete describe"},
		{"allow User:alice * alter orders...", "alter describe", "alter describe"},
		{"allow User:alice * create orders", "create", "create"},
		{"allow User:alice * alter_configs orders", "describe_configs alter_configs", "describe_configs alter_configs"},
		{"allow User:alice * all orders; deny User:* * all o...", "", ""},
		{"allow User:alice * write orders; deny User:alice * write *", "describe", "describe"},
		{"allow User:alice * read orders; deny User:alice * describe orders", "read", "read"},
		{"allow User:alice * all orders2...; allow User:alice * all order; allow User:alice * all *...", "", everyOperation},
		{"allow User:bob * read orders", "", ""},
		{"allow Group:alice * read orders; allow user:alice * read orders", "", ""},
		{"deny User:bob * read ord...", "", ""},
		{"allow User:alice 10.1.2.3 create orders; allow User:alice 10.1.2.4 read orders", "create", "create"},
		{"allow User:alice 10.0.0.0/8 all orders; deny User:alice ::ffff:10.1.2.3 all orders", "", ""},
		{"allow User:alice 10.1.2.0/24 create orders; allow User:alice localhost read orders", "create", "create"},
	} {
		for open, want := range map[bool]string{false: c.want, true: c.wantIfOpen} {
			a := holding(t, open, c.rules)
			if got := a.Allowed(alice, Topic("orders")).String(); got != want {
				t.Errorf("%q, open %v: may %q, want %q", c.rules, open, got, want)
			}
			if got := a.Allowed(alice, Group("orders")); (got != 0) != open {
				t.Errorf("%q, open %v: a topic's ACL covers a group", c.rules, open)
			}
		}
	}
}

func TestWriteOnSomeTopic(t *testing.T) {
	for rules, want := range map[string]bool{
		"":                             false,
		"allow User:alice * read *":    false,
		"allow User:bob * write *":     false,
		"allow User:alice ::1 write a": false,
		"allow User:alice * write a":   true,
		"allow User:* * all a...":      true,
		"allow User:alice * write a; deny User:alice * write a":    false,
		"allow User:alice * write a...; deny User:alice * write a": true,
		"allow User:alice * write ab...; deny User:* * all a...":   false,
		"allow User:alice * write *; deny User:alice * write a...": true,
		"allow User:alice * write a; deny User:alice * write *":    false,
	} {
		if got := holding(t, false, rules).MayWriteSomeTopic(alice); got != want {
			t.Errorf("%q: got %v", rules, got)
		}
	}
}

func TestNothingIsAllowedUntilEveryACLIsKnown(t *testing.T) {
	a := New(true)
	view := a.View(alice, Read)
	if view.Includes("t") {
		t.Error("a topic is open before the first image")
	}
	image := changed(metadata.Empty(), Binding.Add, parse(t, "allow User:alice * read t"))
	before := view.Version()
	if err := a.SetImage(image); err != nil || !view.Includes("t") || view.Version() == before {
		t.Errorf("the first image has no effect: %v", err)
	}
	for _, value := range []string{"\x01{", "\x09{}", "\x01{\"permission\":9}"} {
		damaged := image.Edit()
		damaged.SetRecord(string(records), "damaged", []byte(value))
		if err := a.SetImage(damaged.Done()); err == nil || view.Includes("t") || view.Includes("unlisted") {
			t.Errorf("with the ACL %q: error %v, and topics are open", value, err)
		}
	}
}

// plainly answers from a list, without an index.
func plainly(bindings []Binding, who Subject, name string, op Operation) bool {
	covered, allowed := false, false
	for _, b := range bindings {
		covered = covered || b.covers(name)
		if !b.covers(name) || b.Principal != who.Principal.String() && b.Principal != "User:*" || b.Host != "*" && b.Host != who.Host.String() {
			continue
		}
		named := b.Operation == op || b.Operation == kmsg.ACLOperationAll
		if named && b.Permission == deny {
			return false
		}
		allowed = allowed || b.Permission == allow && (named || op == Describe && b.Operation != Create)
	}
	return allowed || !covered
}

func TestIndexAgreesWithAListThroughRandomChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string { all := strings.Fields(choices); return all[random.IntN(len(all))] }
	a, image := New(true), metadata.Empty()
	var bindings []Binding
	for step := range 3000 {
		if len(bindings) > random.IntN(12) {
			i := random.IntN(len(bindings))
			image, bindings = changed(image, Binding.Remove, bindings[i]), slices.Delete(bindings, i, i+1)
		} else if b := parse(t, strings.Join([]string{pick("allow allow deny"), pick("User:alice User:bob User:*"), pick("* * 10.1.2.3 ::1"),
			pick("read write create describe all"), pick("a ab abc b * a... ab... abc... b...")}, " ")); !slices.Contains(bindings, b) {
			image, bindings = changed(image, Binding.Add, b), append(bindings, b)
		}
		if err := a.SetImage(image); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"a", "ab", "abcd", "b", "c"} {
			for _, op := range []Operation{Read, Write, Create, Describe} {
				if got := a.Allowed(alice, Topic(name)).Has(op); got != plainly(bindings, alice, name, op) {
					t.Fatalf("step %d: %s on %s is %v with %v", step, op, name, got, bindings)
				}
			}
		}
		if found := a.Find(&Everything); len(found) != len(bindings) {
			t.Fatalf("step %d: %d ACLs listed, want %d", step, len(found), len(bindings))
		}
	}
}

// crowded has 10,000 ACLs. Half are Alice's, and a tenth of those are prefixes.
func crowded(t testing.TB) *Authorizer {
	var rules strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&rules, "allow User:u%d * read orders;allow User:alice * write team-%d%s;", i, i, strings.Repeat("...", 1-min(i%10, 1)))
	}
	return holding(t, false, rules.String())
}

func TestCheckAllocatesNothing(t *testing.T) {
	a := crowded(t)
	if count := testing.AllocsPerRun(100, func() { a.Allowed(alice, Topic("team-4000.orders")) }); count != 0 {
		t.Errorf("a check allocates %v times", count)
	}
}

func BenchmarkCheckAmongTenThousand(b *testing.B) {
	a := crowded(b)
	for b.Loop() {
		if !a.Allowed(alice, Topic("team-4000.orders")).Has(Write) {
			b.Fatal("denied")
		}
	}
}
