package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestCheckerCatchesLossDuplicationAndDamage(t *testing.T) {
	sent := wide.newBatch()
	at := func(b harness.Batch, offset int64, sequence int32) []byte {
		b.FirstOffset = offset
		return b.From(7, 0, sequence).Bytes()
	}
	check := func(second []byte) (int64, error) {
		position := &position{offset: 10, sequences: map[int64]int32{}}
		err := (&checker{payload: sent.Records}).check(slices.Concat(at(sent, 10, 0), second), position)
		return position.offset, err
	}
	good := at(sent, 12, 2)
	damaged := slices.Clone(good)
	damaged[crcEnd+3] ^= 1

	for want, second := range map[int64][]byte{14: good, 12: good[:len(good)-1]} {
		offset, err := check(second)
		require.NoError(t, err)
		require.Equal(t, want, offset)
	}
	for want, second := range map[string][]byte{
		"at offset 14":           at(sent, 14, 2),
		"sequence 0 where 2":     at(sent, 12, 0),
		"sequence 4 where 2":     at(sent, 12, 4),
		"checksum":               damaged,
		"not the ones that were": at(wide.newBatch(), 12, 2),
		"a batch has":            at(tiny.newBatch(), 12, 2),
	} {
		_, err := check(second)
		require.ErrorContains(t, err, want)
	}
}

func TestRowJudgesAgainstTheBetterKafka(t *testing.T) {
	of := func(broker harness.Broker, name string) side {
		return asShipped.side(&contender{Cluster: &harness.Cluster{Broker: broker}, name: name})
	}
	weir, stock, tuned := of(harness.Weir, weirName), of(harness.Kafka, stockName), of(harness.Kafka, tunedName)
	r := &results{sides: []side{weir, stock, tuned}, cold: map[side]bool{tuned: true}, samples: map[side][]sample{
		weir:  {{perSecond: 9000, seconds: 0.6}, {perSecond: 2999, seconds: 0.2}, {perSecond: 1000, seconds: 0.1}},
		stock: {{perSecond: 500, seconds: 1}},
		tuned: {{perSecond: 1000, seconds: 2}},
	}}
	require.Equal(t, "| x: records per second | 3,000 (1,000 to 9,000) | 1,000, tuned, still warming | 2.99× | 3× | **MISSED** |",
		r.row("x", asShipped, perSecond, times(3)).String())
	require.Equal(t, "| x: seconds | 0.2 (0.1 to 0.6) | 1 | 5.00× | 5× | met |", r.row("x", asShipped, seconds, times(5)).String())
	require.Contains(t, r.row("x", asShipped, perSecond, times(2)).String(), "unproven", "beating a cold JVM shows nothing")
	require.Contains(t, r.row("x", asShipped, seconds, under(0.5)).String(), "MISSED", "a limit holds for every run")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, args := range map[string][]string{
		`"fast" is not one of startup`: {"-scenarios", "fast"},
		`shape "1:2:3"`:                {"-shapes", "1:2:3"},
		"must be positive":             {"-runs", "0"},
		`unexpected argument "kill"`:   {"kill"},
	} {
		require.ErrorContains(t, new(options).parse(args), want)
	}
}
