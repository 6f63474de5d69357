package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDrawnShapesFollowTheirSeedAndFitTheDefaultLimits(t *testing.T) {
	require.Equal(t, drawShapes(7), drawShapes(7))
	require.NotEqual(t, drawShapes(7)[0].valueSize, drawShapes(8)[0].valueSize)
	for seed := range uint64(1000) {
		for _, s := range drawShapes(seed) {
			require.Positive(t, min(s.partitions, s.connections, s.batches, s.records, s.valueSize), s.name)
			require.LessOrEqual(t, s.batches, s.partitions, s.name)
			require.Less(t, s.records*(s.valueSize+s.keySize+2*recordOverhead), 1<<20, s.name)
		}
	}
}

func TestEventsCompressAsRealOnesDo(t *testing.T) {
	for _, s := range sweptShapes() {
		if s.codec != 0 {
			require.InDelta(t, 0.27, float64(len(s.newBatch().Records))/float64(s.records*s.valueSize), 0.13, s.name)
		}
	}
}

func TestKeyedLoadCatchesLossDuplicationAndDamage(t *testing.T) {
	l := newKeyedLoad([][]byte{[]byte("even"), []byte("odd")})
	for _, n := range []int64{1, 3, 0} {
		require.NoError(t, l.check(l.record(n)))
	}
	damaged, misplaced := l.record(2), l.record(2)
	damaged.Value[numberBytes]++
	misplaced.Key = l.keys[1]
	require.Error(t, l.check(l.record(3)))
	require.Error(t, l.check(l.record(4)))
	require.Error(t, l.check(damaged))
	require.Error(t, l.check(misplaced))
	require.NoError(t, l.check(l.record(2)))
}
