package security

import (
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// nameKeywords are those of RFC 2253. Java writes any other attribute as OID=#hex.
var nameKeywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

type nameAttribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET has the suffix by which encoding/asn1 knows a set.
type attributeSET []nameAttribute

// DistinguishedName writes a certificate's raw subject as Java's X500Principal.getName does.
// ACLs and mapping rules that were written for Kafka depend on every character of it.
func DistinguishedName(der []byte) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(der, &sets); err != nil {
		return "", err
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, attribute := range set {
			text, err := attribute.text()
			if err != nil {
				return "", err
			}
			attributes = append(attributes, text)
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a nameAttribute) text() (_ string, err error) {
	inHex := "=#" + hex.EncodeToString(a.Value.FullBytes)
	keyword, known := nameKeywords[a.Type.String()]
	if !known {
		return a.Type.String() + inHex, nil
	}
	value := a.Value.Bytes
	switch a.Value.Tag {
	case asn1.TagUTF8String, asn1.TagPrintableString, asn1.TagIA5String, asn1.TagGeneralString:
	case asn1.TagT61String:
		value, err = charmap.ISO8859_1.NewDecoder().Bytes(value)
	case asn1.TagBMPString:
		value, err = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(value)
	default:
		return keyword + inHex, nil
	}
	return keyword + "=" + escapeAttribute(string(value)), err
}

func escapeAttribute(value string) string {
	const blanks = " \r"
	start, end := len(value)-len(strings.TrimLeft(value, blanks)), len(strings.TrimRight(value, blanks))
	var escaped strings.Builder
	for i, c := range []byte(value) {
		switch {
		case c == 0:
			escaped.WriteString(`\00`)
		case i < start || i >= end || strings.IndexByte(`,=+<>#;"\`, c) >= 0:
			escaped.Write([]byte{'\\', c})
		default:
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}
