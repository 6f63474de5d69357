package security

import (
	"bytes"
	"crypto"
	"crypto/sha1" // the format is built on it
	"crypto/subtle"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	jksMagic        = "\xfe\xed\xfe\xed"
	jksVersion      = 2
	jksKeyEntry     = 1
	jksTrustedEntry = 2
)

var (
	errStorePassword = errors.New("the store's password is wrong, or the file is damaged")
	errDamagedJKS    = errors.New("the JKS file is damaged")
)

// jksEntry is a key with its chain, or one trusted certificate without a key.
type jksEntry struct {
	protectedKey []byte
	chain        []*x509.Certificate
}

// readJKS reads Java's own key store format:
//
//	file:        magic, version int32, count int32, entries, SHA-1 of the password and all before
//	entry:       kind int32, alias string, date int64, then a certificate, or key bytes, count int32, certificates
//	certificate: type string, DER bytes
//
// As in Java, an empty password skips the integrity check.
func readJKS(file []byte, password string) ([]jksEntry, error) {
	if len(file) < len(jksMagic)+sha1.Size {
		return nil, errDamagedJKS
	}
	body, digest := file[:len(file)-sha1.Size], file[len(file)-sha1.Size:]
	if password != "" && !bytes.Equal(digest, jksDigest(password, []byte("Mighty Aphrodite"), body)) {
		return nil, errStorePassword
	}
	r := kbin.Reader{Src: body[len(jksMagic):]}
	if version := r.Int32(); version != jksVersion {
		return nil, fmt.Errorf("JKS version %d is not supported; convert the store with keytool -importkeystore", version)
	}
	var entries []jksEntry
	for range r.ArrayLen() {
		kind, _, _ := r.Int32(), r.String(), r.Int64()
		entry, length := jksEntry{}, int32(1)
		if kind == jksKeyEntry {
			entry.protectedKey, length = r.Bytes(), r.ArrayLen()
		}
		if kind != jksKeyEntry && kind != jksTrustedEntry || length < 1 {
			return nil, errDamagedJKS
		}
		for range length {
			_, der := r.String(), r.Bytes()
			certificate, err := x509.ParseCertificate(der)
			if err != nil {
				return nil, fmt.Errorf("a certificate in the JKS file: %w", err)
			}
			entry.chain = append(entry.chain, certificate)
		}
		entries = append(entries, entry)
	}
	if !r.Ok() || len(r.Src) > 0 {
		return nil, errDamagedJKS
	}
	return entries, nil
}

// key undoes Sun's protection: a salt, the key XORed with a chain of digests, and a digest of the key.
func (e jksEntry) key(password string) (crypto.PrivateKey, error) {
	var encrypted encryptedKey
	if _, err := asn1.Unmarshal(e.protectedKey, &encrypted); err != nil || len(encrypted.Data) < 2*sha1.Size {
		return nil, errDamagedJKS
	}
	pad, rest := encrypted.Data[:sha1.Size], encrypted.Data[sha1.Size:]
	plain, check := slices.Clone(rest[:len(rest)-sha1.Size]), rest[len(rest)-sha1.Size:]
	for chunk := range slices.Chunk(plain, sha1.Size) {
		pad = jksDigest(password, pad)
		subtle.XORBytes(chunk, chunk, pad)
	}
	if !bytes.Equal(check, jksDigest(password, plain)) {
		return nil, errKeyPassword
	}
	return x509.ParsePKCS8PrivateKey(plain)
}

func jksDigest(password string, parts ...[]byte) []byte {
	sum := sha1.Sum(append(utf16BigEndian(password), slices.Concat(parts...)...))
	return sum[:]
}

func utf16BigEndian(text string) (encoded []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = binary.BigEndian.AppendUint16(encoded, unit)
	}
	return encoded
}
