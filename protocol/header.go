package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// frameLengthSize is the size of the length that precedes every request and response.
const frameLengthSize = 4

var errShortHeader = errors.New("the frame ends inside its header")

// RequestHeader is what precedes the body of every request.
type RequestHeader struct {
	Key, Version  int16
	CorrelationID int32
	// ClientID points into the frame, and is nil if the client sent null.
	ClientID []byte
}

// firstFlexible holds, by API key, the first version whose header has tagged fields (KIP-482).
var firstFlexible = func() (first [kmsg.MaxKey + 1]int16) {
	for key := range first {
		first[key] = math.MaxInt16
		req := kmsg.RequestForKey(int16(key))
		if req == nil {
			continue
		}
		for version := req.MaxVersion(); version >= 0; version-- {
			if req.SetVersion(version); req.IsFlexible() {
				first[key] = version
			}
		}
	}
	return first
}()

// ParseRequestHeader splits a frame, given without its length, into header and body.
func ParseRequestHeader(frame []byte) (h RequestHeader, body []byte, err error) {
	const fixedSize = 10 // key, version, correlation ID and the client ID's length
	if len(frame) < fixedSize {
		return h, nil, errShortHeader
	}
	h.Key = int16(binary.BigEndian.Uint16(frame))
	h.Version = int16(binary.BigEndian.Uint16(frame[2:]))
	h.CorrelationID = int32(binary.BigEndian.Uint32(frame[4:]))
	if h.Key < 0 || int(h.Key) >= len(firstFlexible) {
		return h, nil, fmt.Errorf("API key %d does not exist", h.Key)
	}
	body = frame[fixedSize:]
	if length := int(int16(binary.BigEndian.Uint16(frame[8:]))); length > len(body) {
		return h, nil, errShortHeader
	} else if length >= 0 {
		h.ClientID, body = body[:length:length], body[length:]
	}
	if h.Version >= firstFlexible[h.Key] {
		body, err = skipTags(body)
	}
	return h, body, err
}

// skipTags returns what follows a header's tagged fields.
func skipTags(data []byte) ([]byte, error) {
	ok := true
	uvarint := func() uint64 {
		value, n := binary.Uvarint(data)
		data, ok = data[max(n, 0):], ok && n > 0
		return value
	}
	for count := uvarint(); ok && count > 0; count-- {
		uvarint() // the tag
		size := uvarint()
		if size > uint64(len(data)) {
			return nil, errShortHeader
		}
		data = data[size:]
	}
	if !ok {
		return nil, errShortHeader
	}
	return data, nil
}

// responseHeaderHasTags is false for ApiVersions at every version: a client must be able to read
// that reply before it knows which versions the broker speaks (KIP-511).
func responseHeaderHasTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}
