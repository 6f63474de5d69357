package main

import "fmt"

// growthAllowed is 1, for cost that grows as the work does, plus the third by which repeated runs differ.
const growthAllowed = 1.33

// reportGrowth compares weir's cost at two sizes, the larger of which is factor times as much work.
func (b *bench) reportGrowth(title string, factor, smallCost, largeCost float64) {
	b.report(row{
		title:  fmt.Sprintf("%s, %s times the work", title, number(factor)),
		unit:   costOf("change in the cost of a unit"),
		weir:   spread{largeCost / smallCost / factor},
		target: under(growthAllowed),
	})
}
