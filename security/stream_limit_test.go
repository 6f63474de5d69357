package security

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"syscall"
	"testing"
)

// handshakeRecords encrypts a handshake message as a TLS 1.3 client would right after its handshake.
func handshakeRecords(trafficSecret, message []byte) (records []byte) {
	const typeHandshake, typeData = 22, 23
	expand := func(label string, size byte) []byte {
		label = "tls13 " + label
		return must(hkdf.Expand(sha256.New, trafficSecret, string([]byte{0, size, byte(len(label))})+label+"\x00", int(size)))
	}
	aead := must(cipher.NewGCM(must(aes.NewCipher(expand("key", 16)))))
	for sequence := byte(0); len(message) > 0; sequence++ {
		size, nonce := min(len(message), 16<<10), expand("iv", 12)
		nonce[11] ^= sequence
		header := binary.BigEndian.AppendUint16([]byte{typeData, 3, 3}, uint16(size+1+aead.Overhead()))
		records = aead.Seal(append(records, header...), nonce, append(message[:size:size], typeHandshake), header)
		message = message[size:]
	}
	return records
}

func TestStreamGathersNoLongMessageAfterTheHandshake(t *testing.T) {
	config := NewSecret([]string{"a"}).ServerConfig()
	var keys, arrived bytes.Buffer
	logging := config.Clone()
	logging.KeyLogWriter = &keys
	near, far := net.Pipe()
	done := make(chan error)
	go func() { done <- tls.Client(far, logging).HandshakeContext(t.Context()) }()
	stream := must(Handshake(near, config, func(_ uintptr, into []byte) (int, error) {
		if arrived.Len() == 0 {
			return 0, syscall.EAGAIN
		}
		return arrived.Read(into)
	}))
	if err := <-done; err != nil || stream.State().CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
		t.Fatalf("the handshake gave %s: %v", tls.CipherSuiteName(stream.State().CipherSuite), err)
	}
	secret := regexp.MustCompile(`CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)`).FindStringSubmatch(keys.String())[1]
	mostOfACertificate := append([]byte{11, 4, 0, 0}, make([]byte, 250_000)...)
	arrived.Write(handshakeRecords(must(hex.DecodeString(secret)), mostOfACertificate))
	if _, err := stream.Receive(0, make([]byte, 100)); !errors.Is(err, errNoData) || arrived.Len() < 150_000 {
		t.Errorf("got %v, with %d bytes unread", err, arrived.Len())
	}
}

func TestOnlyANodesHandshakeIsRationed(t *testing.T) {
	secret, large := NewSecret([]string{"a"}), make([]byte, 100_000)
	for chain, want := range map[int]error{1: nil, 100: errLongHandshake} {
		config, own := secret.ServerConfig().Clone(), secret.Certificates()[0]
		own.Certificate = slices.Repeat(own.Certificate, chain)
		config.Certificates = []tls.Certificate{own}
		near, far := net.Pipe()
		written := make(chan error)
		go func() {
			_, err := tls.Client(far, config).Write(large)
			written <- err
		}()
		link, err := secret.Accept(t.Context(), near)
		if err == nil {
			_, err = io.ReadFull(link, make([]byte, len(large)))
		}
		if failure := <-written; !errors.Is(err, want) || (failure == nil) != (want == nil) {
			t.Errorf("with %d certificates, reading gave %v and writing %v", chain, err, failure)
		}
	}
}
