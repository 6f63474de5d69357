package main

import (
	"fmt"
	"math/rand/v2"
)

// events makes JSON like a payment service's: fixed names, a few common words, and IDs and amounts
// that never repeat. The codecs shrink it to between a fifth and a third.
type events struct {
	random *rand.Rand
	millis int64
}

func newEvents() *events {
	return &events{random: rand.New(rand.NewPCG(1, 2)), millis: 1_790_000_000_000}
}

// next returns a line of events, cut off at size.
func (e *events) next(size int) []byte {
	pick := func(words ...string) string { return words[e.random.IntN(len(words))] }
	var text []byte
	for len(text) < size {
		e.millis += e.random.Int64N(20)
		text = fmt.Appendf(text, `{"id":"pay_%016x","type":"payment.%s","created":%d,"account":"acct_%06d","amount":%d,"currency":%q,`+
			`"method":{"type":"card","brand":%q,"last4":"%04d","country":%q},"merchant":{"id":"m_%04d","category":%q},"risk_score":%d,"live":true}`,
			e.random.Uint64(), pick("created", "authorized", "captured", "refunded"), e.millis, e.random.IntN(1_000_000), e.random.IntN(100_000),
			pick("EUR", "USD", "GBP"), pick("visa", "mastercard", "amex"), e.random.IntN(10_000), pick("DE", "FR", "GB", "NL", "US"),
			e.random.IntN(2000), pick("groceries", "travel", "restaurants", "electronics", "fuel"), e.random.IntN(100))
	}
	return text[:size]
}
