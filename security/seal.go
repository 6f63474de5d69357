package security

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
)

// ErrOtherSecret means that no item of cluster.secret opens a sealed value.
var ErrOtherSecret = errors.New("it is sealed with another cluster.secret")

// Sealer encrypts what is stored in the metadata with keys from cluster.secret. Like Secret, it uses the first item
// and accepts all, so every node can open what any has sealed while the list changes.
type Sealer struct {
	keys  []cipher.AEAD
	seals bool
}

// NewSealer derives the keys.
func NewSealer(entries []string) *Sealer {
	s := &Sealer{seals: len(entries) > 0 && entries[0] != NoSecret}
	for _, entry := range entries {
		if entry == NoSecret {
			continue
		}
		key, err := sealingKey(entry)
		if err != nil {
			panic(fmt.Sprintf("security: fixed sizes give no key: %v", err))
		}
		s.keys = append(s.keys, key)
	}
	return s
}

func sealingKey(secret string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "weir cluster.secret seal", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seals reports whether there is a key that every node has.
func (s *Sealer) Seals() bool { return s.seals }

// Seal needs Seals. The result opens only for the same purpose.
func (s *Sealer) Seal(value []byte, purpose string) []byte {
	return s.keys[0].Seal(nil, nil, value, []byte(purpose))
}

// Open also reports whether the key was the one that Seal now uses.
func (s *Sealer) Open(sealed []byte, purpose string) (value []byte, current bool, err error) {
	for i, key := range s.keys {
		if value, err := key.Open(nil, nil, sealed, []byte(purpose)); err == nil {
			return value, i == 0 && s.seals, nil
		}
	}
	return nil, false, ErrOtherSecret
}
