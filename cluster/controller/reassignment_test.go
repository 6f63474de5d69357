package controller

import (
	"testing"

	"github.com/weirmq/weir/cluster/metadata"
)

func TestCancellingAMoveLeavesEnoughCopiesOfEveryCommittedRecord(t *testing.T) {
	for _, c := range []struct {
		isr, elr []int32
		want     bool
	}{
		{[]int32{1, 2, 4}, nil, true},
		{[]int32{1}, []int32{2, 4}, true},
		{[]int32{1}, nil, true},
		{[]int32{1, 4}, nil, false},
		{[]int32{1}, []int32{4}, false},
		{[]int32{4}, nil, false},
		{nil, nil, false},
	} {
		if got := mayRevert(&metadata.Partition{Original: []int32{1, 2, 3}, MinISR: 2, ISR: c.isr, ELR: c.elr}); got != c.want {
			t.Errorf("with ISR %v and ELR %v, a move to 4 may be cancelled: %v", c.isr, c.elr, got)
		}
	}
}
