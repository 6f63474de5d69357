package security

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

const jaasFile = `/* two
 sections */ KafkaServer { a.B required user_x="p\"\\\101\n" // comment
   'user_y z'=word-1.$ ; c.D Optional; };
sasl_ssl.KafkaServer{a.B requisite url="http://h/*x*/;{}";};`

func TestJAASFile(t *testing.T) {
	want := map[string][]LoginModule{
		"KafkaServer":          {{"a.B", map[string]string{"user_x": "p\"\\A\n", "user_y z": "word-1.$"}}, {"c.D", map[string]string{}}},
		"sasl_ssl.KafkaServer": {{"a.B", map[string]string{"url": "http://h/*x*/;{}"}}},
	}
	for _, text := range []string{jaasFile, "\uFEFF" + strings.ReplaceAll(jaasFile, "\n", " \r\n")} {
		if got, err := ParseJAASFile(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, error %v", got, err)
		}
	}
	if _, err := ParseJAASFile(jaasFile + "\nKafkaServer { a.B required; };"); err == nil || !strings.Contains(err.Error(), "line 5") {
		t.Errorf("a repeated section gave %v", err)
	}
}

func TestJAASErrorsGiveThePlaceButNoText(t *testing.T) {
	for text, want := range map[string]string{
		``:                              "no login module",
		`a.B hunter2;`:                  "column 5: expected required",
		`a.B required p="hunter2"`:      "the ; that ends",
		"a.B required\n p=\"hunter2;":   "line 2, column 4",
		`a.B required p "hunter2";`:     "expected =",
		`a.B required p=hunter2!;`:      "between quotes",
		`a.B required p=;`:              "an option's value",
		`a.B required; /* hunter2`:      "column 15",
		`a.B required; } a.B required;`: "class",
	} {
		if _, err := ParseJAAS(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v, want one containing %q", text, err, want)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(jaasFile)
	f.Add(`a.B required user_x="p\"" y=z;`)
	f.Fuzz(func(t *testing.T, text string) {
		if modules, err := ParseJAAS(text); err == nil {
			sections, err := ParseJAASFile("S {" + text + "\n};")
			if err != nil || fmt.Sprint(sections["S"]) != fmt.Sprint(modules) {
				t.Errorf("in a file the entries read as %q, error %v; alone as %q", sections, err, modules)
			}
		}
		_, _ = ParseJAASFile(text) // It must only not panic.
	})
}
