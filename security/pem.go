package security

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des" // only to read keys that Kafka's documentation encrypts this way
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/youmark/pkcs8"
)

// pemBlock is laxer than encoding/pem, because a properties file joins a block's lines into one.
var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----((?s:.*?))-----END [A-Z0-9 ]+-----`)

var errKeyPassword = errors.New("the key cannot be decrypted; check ssl.key.password")

// readPEM returns the certificates in text, and its key if wantKey is set.
func readPEM(text string, wantKey bool, password string) (key crypto.PrivateKey, certificates []*x509.Certificate, err error) {
	blocks := pemBlock.FindAllStringSubmatch(text, -1)
	if len(blocks) != strings.Count(text, "-----BEGIN ") {
		return nil, nil, errors.New("a PEM block has no END line")
	}
	for _, block := range blocks {
		kind, body := block[1], block[2]
		isKey := wantKey && strings.HasSuffix(kind, "PRIVATE KEY")
		if !isKey && kind != "CERTIFICATE" {
			continue
		}
		if strings.Contains(body, "Proc-Type:") {
			return nil, nil, errors.New("the key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(body, `\n`, " ")), ""))
		switch {
		case err != nil:
		case isKey && key != nil:
			err = errors.New("it follows another key")
		case isKey:
			key, err = parseKey(kind, der, password)
		default:
			var certificate *x509.Certificate
			certificate, err = x509.ParseCertificate(der)
			certificates = append(certificates, certificate)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the %s block: %w", kind, err)
		}
	}
	return key, certificates, nil
}

func parseKey(kind string, der []byte, password string) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(der, password)
	default:
		return x509.ParsePKCS8PrivateKey(der)
	}
}

// encryptedKey is PKCS #8's EncryptedPrivateKeyInfo.
type encryptedKey struct {
	Algorithm pkix.AlgorithmIdentifier
	Data      []byte
}

var oidSHA1And3DES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

func decryptKey(der []byte, password string) (key crypto.PrivateKey, err error) {
	var encrypted encryptedKey
	if _, err := asn1.Unmarshal(der, &encrypted); err != nil {
		return nil, err
	}
	if password == "" {
		return nil, errors.New("the key is encrypted; set ssl.key.password")
	}
	defer func() {
		if recover() != nil { // how block ciphers report a wrong length
			key, err = nil, errors.New("the encrypted key is damaged")
		}
	}()
	if encrypted.Algorithm.Algorithm.Equal(oidSHA1And3DES) {
		return decrypt3DES(encrypted, password)
	}
	if key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password)); err != nil {
		return nil, fmt.Errorf("%w (%w)", errKeyPassword, err)
	}
	return key, nil
}

// decrypt3DES reads the result of `openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES`, which Kafka users have
// because Kafka cannot read OpenSSL's default.
func decrypt3DES(encrypted encryptedKey, password string) (crypto.PrivateKey, error) {
	const maxIterations = 1 << 22
	var params struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(encrypted.Algorithm.Parameters.FullBytes, &params); err != nil {
		return nil, err
	}
	if len(params.Salt) == 0 || params.Iterations < 1 || params.Iterations > maxIterations {
		return nil, errors.New("the key's encryption has no salt, or an absurd number of iterations")
	}
	secret := append(utf16BigEndian(password), 0, 0)
	block, err := des.NewTripleDESCipher(derivePKCS12(1, secret, params.Salt, params.Iterations, 24))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(encrypted.Data))
	cipher.NewCBCDecrypter(block, derivePKCS12(2, secret, params.Salt, params.Iterations, des.BlockSize)).CryptBlocks(plain, encrypted.Data)
	key, err := x509.ParsePKCS8PrivateKey(plain) // It stops before the padding.
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

// derivePKCS12 is the key derivation of RFC 7292, appendix B.2, with SHA-1.
func derivePKCS12(purpose byte, password, salt []byte, iterations, size int) (derived []byte) {
	const v = sha1.BlockSize
	fill := func(b []byte) []byte { return bytes.Repeat(b, v/len(b)+2)[:(len(b)+v-1)/v*v] }
	input := slices.Concat(fill(salt), fill(password))
	for len(derived) < size {
		sum := slices.Concat(fill([]byte{purpose}), input)
		for range iterations {
			next := sha1.Sum(sum)
			sum = next[:]
		}
		derived = append(derived, sum...)
		addend := fill(sum)
		for block := range slices.Chunk(input, v) {
			carry := 1
			for i := v - 1; i >= 0; i-- {
				carry += int(block[i]) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}
