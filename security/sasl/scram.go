package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"strings"
	"time"
)

// The bounds that Kafka puts on a credential's iterations.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// maxNonceAndExtensions bounds what a stranger makes the node keep, several times over, until the final message.
const maxNonceAndExtensions = 1024

// SCRAM is a variant of RFC 5802.
type SCRAM struct {
	ID   int8 // in the credential APIs
	Name string
	hash func() hash.Hash
}

// SCRAMs are the variants, by rising ID.
var SCRAMs = []*SCRAM{{1, "SCRAM-SHA-256", sha256.New}, {2, "SCRAM-SHA-512", sha512.New}}

// SCRAMByName returns nil for an unknown name.
func SCRAMByName(name string) *SCRAM {
	for _, s := range SCRAMs {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// SCRAMByID returns nil for an unknown ID.
func SCRAMByID(id int8) *SCRAM {
	if id < 1 || int(id) > len(SCRAMs) {
		return nil
	}
	return SCRAMs[id-1]
}

// Credential lets a server check a password, but not use it.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// Users finds a user's credential for the variant with an ID.
type Users func(user string, variant int8) (Credential, bool)

// Credential derives what is stored from what AlterUserScramCredentials carries.
func (s *SCRAM) Credential(saltedPassword, salt []byte, iterations int32) Credential {
	return Credential{
		Salt: salt, Iterations: iterations,
		StoredKey: s.digest(s.sign(saltedPassword, "Client Key")), ServerKey: s.sign(saltedPassword, "Server Key"),
	}
}

// NewCredential salts a password. Like Kafka, it takes the password's UTF-8 bytes without SASLprep.
func (s *SCRAM) NewCredential(password string, salt []byte) (Credential, error) {
	salted, err := pbkdf2.Key(s.hash, password, salt, MinIterations, s.hash().Size())
	return s.Credential(salted, salt, MinIterations), err
}

func (s *SCRAM) sign(key []byte, text string) []byte {
	mac := hmac.New(s.hash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (s *SCRAM) digest(b []byte) []byte {
	h := s.hash()
	h.Write(b)
	return h.Sum(nil)
}

const (
	saslName   = `(?:[^\x00=,]|=2C|=3D)+`
	printable  = `[!-+\--~]+`
	extensions = `(?:,[A-Za-z]+=[^\x00,]+)*`
)

var (
	clientFirst  = regexp.MustCompile(`^([ny],(?:a=(` + saslName + `))?,)(n=(` + saslName + `),r=(` + printable + `)(` + extensions + `))$`)
	clientFinal  = regexp.MustCompile(`^(c=([^,]*),r=(` + printable + `)` + extensions + `),p=([^,]*)$`)
	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")

	errUnknownUser = errors.New("the user is unknown")
)

type scramExchange struct {
	*SCRAM
	users Users

	// Set by the first message.
	user               string
	credential         Credential
	header             string
	clientNonce, nonce string
	transcript         string
}

func (e *scramExchange) Step(_ context.Context, _ time.Time, message []byte) ([]byte, *Login, error) {
	if e.nonce == "" {
		reply, err := e.challenge(string(message))
		return reply, nil, err
	}
	return e.verify(string(message))
}

func (e *scramExchange) challenge(message string) ([]byte, error) {
	match := clientFirst.FindStringSubmatch(message)
	if match == nil {
		return nil, errors.New("the first SCRAM message is malformed")
	}
	header, actAs, bare, user, clientNonce, extra := match[1], unescapeName.Replace(match[2]), match[3], unescapeName.Replace(match[4]), match[5], match[6]
	if len(clientNonce)+len(extra) > maxNonceAndExtensions {
		return nil, fmt.Errorf("the nonce and extensions of the first SCRAM message take more than %d bytes", maxNonceAndExtensions)
	}
	if strings.Contains(strings.ToLower(extra), ",tokenauth=true") {
		return nil, errors.New("the client offers a delegation token, and weir has none")
	}
	credential, known := e.users(user, e.ID)
	if !known {
		return nil, errUnknownUser
	}
	if actAs != "" && actAs != user {
		return nil, errOtherIdentity
	}
	e.user, e.credential, e.header, e.clientNonce, e.nonce = user, credential, header, clientNonce, clientNonce+rand.Text()
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(credential.Salt), credential.Iterations)
	e.transcript = bare + "," + reply + ","
	return []byte(reply), nil
}

func (e *scramExchange) verify(message string) ([]byte, *Login, error) {
	match := clientFinal.FindStringSubmatch(message)
	if match == nil {
		return nil, nil, errors.New("the final SCRAM message is malformed")
	}
	signed, binding, nonce := e.transcript+match[1], match[2], match[3]
	// librdkafka before 2.6.1 puts its own nonce in front once more.
	if nonce != e.nonce && nonce != e.clientNonce+e.nonce {
		return nil, nil, errors.New("the final SCRAM message has another nonce than was issued")
	}
	if binding != base64.StdEncoding.EncodeToString([]byte(e.header)) {
		return nil, nil, errors.New("the final SCRAM message does not repeat the header of the first")
	}
	proof, err := base64.StdEncoding.DecodeString(match[4])
	clientKey := e.sign(e.credential.StoredKey, signed)
	subtle.XORBytes(clientKey, clientKey, proof)
	if err != nil || len(proof) != len(clientKey) || !hmac.Equal(e.digest(clientKey), e.credential.StoredKey) {
		return nil, nil, wrongCredentials(e.user, true)
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(e.sign(e.credential.ServerKey, signed))), &Login{User: e.user}, nil
}
