package security

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
)

// InlineStores returns the settings that hold, in PEM, what the key store and the trust store do.
func InlineStores(get Settings) (map[string]string, error) {
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	inline := map[string]string{}
	identities, err := KeyStore(get)
	if err != nil {
		return nil, err
	}
	if len(identities) > 1 {
		return nil, fmt.Errorf("the key store holds %d keys; give one that holds only the client's", len(identities))
	}
	for _, identity := range identities {
		key, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
		if err != nil {
			return nil, err
		}
		inline["ssl.keystore.key"] = encode("PRIVATE KEY", key)
		for _, der := range identity.Certificate {
			inline["ssl.keystore.certificate.chain"] += encode("CERTIFICATE", der)
		}
	}
	trust, err := fetchTrustStore(get)
	if err != nil || trust.source == "" {
		return inline, err
	}
	trusted, err := trust.decodeTrusted()
	for _, certificate := range trusted {
		inline["ssl.truststore.certificates"] += encode("CERTIFICATE", certificate.Raw)
	}
	return inline, err
}
