package protocol

// Memory returns how many of the bytes still to be written are copies that only this Output keeps.
func (o *Output) Memory() int {
	q := o.queue
	if q == nil {
		return 0
	}
	total := len(q.inline)
	if o.sealing != nil {
		total += min(o.Len(), sealBudget)
	}
	for i := q.head; i < len(q.splices); i++ {
		if _, copied := q.splices[i].Pin.(*Buffer); copied {
			total += len(q.splices[i].Bytes)
		}
	}
	return total
}
