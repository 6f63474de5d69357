package main

// throughput measures each shape at saturation.
func (b *bench) throughput(nodes int, modes []mode) error {
	contenders, err := b.contenders(nodes, b.rivals()...)
	if err != nil {
		return err
	}
	for _, s := range b.shapes {
		title := s.name + ", " + nodesLabel(nodes)
		r, err := b.saturateAll(title, s, sidesOf(contenders, modes...))
		if err != nil {
			return err
		}
		for _, m := range modes {
			cpu, rate := s.targets(nodes, m)
			for _, figure := range []row{r.row(title, m, perCPUSecond, cpu), r.row(title, m, perSecond, rate)} {
				b.report(figure)
				if m == asShipped && figure.tuned {
					b.tunedLead++
				} else if m == asShipped {
					b.tunedLead--
				}
			}
			if m == asShipped && nodes == 1 {
				b.report(r.row(title, m, residentMiB, times(3)))
			}
		}
	}
	return nil
}

func (s shape) targets(nodes int, m mode) (cpu, rate target) {
	switch {
	case m == bothSync && nodes == 1:
		return times(usualTarget), times(s.syncTarget)
	case nodes == 1:
		return times(s.cpuTarget), times(s.rateTarget)
	default:
		return times(s.cpuTarget), times(usualTarget)
	}
}
