package history

const pageOffsets = 256

// offsetTable has a slot for every offset. Readers go through offsets in order, so most look-ups
// fall in the page of the one before.
type offsetTable struct {
	pages      map[int64]*page
	latest     *page
	latestBase int64
}

type page [pageOffsets]*Write

func (t *offsetTable) at(offset int64) **Write {
	if base := offset &^ (pageOffsets - 1); t.latest == nil || base != t.latestBase {
		if t.pages == nil {
			t.pages = map[int64]*page{}
		}
		if t.pages[base] == nil {
			t.pages[base] = new(page)
		}
		t.latest, t.latestBase = t.pages[base], base
	}
	return &t.latest[offset-t.latestBase]
}
