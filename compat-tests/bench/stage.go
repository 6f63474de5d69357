package main

import (
	"time"
)

// stage is one timed part of a run, with a figure for each of so many items of work.
type stage struct{ name, item string }

func (s stage) elapsed() unit { return costOf(s.name + ", ms for each " + s.item) }
func (s stage) cpu() unit     { return costOf(s.name + ", CPU ms for each " + s.item) }

func (s stage) note(into sample, spent cost, items int) {
	each := func(d time.Duration) float64 { return 1000 * d.Seconds() / float64(items) }
	into[s.elapsed()], into[s.cpu()] = each(spent.elapsed), each(spent.cpu)
}

func (b *bench) reportStages(title string, r *results, stages ...stage) {
	for _, s := range stages {
		b.report(r.row(title, asShipped, s.elapsed(), times(usualTarget)))
		b.report(r.row(title, asShipped, s.cpu(), times(usualTarget)))
	}
}

// weirsCost is the median of weir's runs.
func (r *results) weirsCost(u unit) float64 { return r.row("", asShipped, u, target{}).weir.median() }

// shrunk is a scenario's size under -shrink.
func (b *bench) shrunk(size int) int { return max(size/b.shrink, 10) }
