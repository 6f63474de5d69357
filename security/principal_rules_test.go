package security

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"
)

func TestPrincipalRules(t *testing.T) {
	const kafkasExample = `RULE:^CN=(.*?),OU=ServiceUsers.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=(.*?)$/$1@$2/L,RULE:^.*[Cc][Nn]=([a-zA-Z0-9.]*).*$/$1/U,DEFAULT`
	for _, c := range []struct{ rules, subject, want string }{
		{"", "CN=a,O=b", "CN=a,O=b"},
		{kafkasExample, "CN=Svc,OU=ServiceUsers,O=x", "Svc"},
		{kafkasExample, "CN=Ann,OU=Admin,O=x", "ann@admin"},
		{kafkasExample, "O=x,CN=bo.b", "BO.B"},
		{kafkasExample, "O=x", "O=x"},
		{`RULE:CN=a/x/`, "CN=a,O=b", ""},
		{`RULE:^CN=(a)$/$1x$12$4\$\//`, "CN=a", "axa2$4$/"},
		{`RULE:^CN=(?<n>.*)\/b$/${n}/L/,,DEFAULT`, "CN=A/b", "a"},
	} {
		if got := must(ParsePrincipalRules(c.rules)).Apply(c.subject); got != c.want {
			t.Errorf("%s on %s gave %q, want %q", c.rules, c.subject, got, c.want)
		}
	}
	for _, text := range []string{"default", "DEFAULT x", "RULE:a/b", "RULE:(/b/", "RULE:a)|(b/c/"} {
		if _, err := ParsePrincipalRules(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func sampleName() []byte {
	oid := func(parts ...int) asn1.ObjectIdentifier { return parts }
	return must(asn1.Marshal(pkix.RDNSequence{
		{{Type: oid(0, 9, 2342, 19200300, 100, 1, 25), Value: "com"}},
		{{Type: oid(1, 2, 840, 113549, 1, 9, 1), Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}}},
		{{Type: oid(2, 5, 4, 11), Value: "a"}, {Type: oid(2, 5, 4, 11), Value: "b"}},
		{{Type: oid(2, 5, 4, 3), Value: " x,O=admin\x00 "}},
	}))
}

func TestDistinguishedName(t *testing.T) {
	const want = `CN=\ x\,O\=admin\00\ ,OU=a+OU=b,1.2.840.113549.1.9.1=#1603614062,DC=com`
	if got, err := DistinguishedName(sampleName()); err != nil || got != want {
		t.Errorf("got %s, error %v", got, err)
	}
}

func FuzzPrincipalMapping(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),OU=(?<u>.*)$/$1\$${u}/L,DEFAULT`, sampleName())
	f.Fuzz(func(t *testing.T, text string, der []byte) {
		subject, _ := DistinguishedName(der) // The rules are tried either way.
		if rules, err := ParsePrincipalRules(text); err == nil {
			rules.Apply(subject)
		}
		if name := must(ParsePrincipalRules("DEFAULT")).Apply(subject); name != subject {
			t.Errorf("DEFAULT turned %q into %q", subject, name)
		}
	})
}
