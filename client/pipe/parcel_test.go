package pipe

import "testing"

func TestAParcelKeepsItsTextUntilTheLastRecordIsAcknowledged(t *testing.T) {
	p := newParcel()
	for range 2 {
		p.keep([]byte("line"))
		p.send()
	}
	for holds := 3; holds > 0; holds-- {
		if string(p.text) != "lineline" || p.used != 2 {
			t.Fatalf("with %d holds it has %q in %d records", holds, p.text, p.used)
		}
		p.release()
	}
	if len(p.text) != 0 || p.used != 0 {
		t.Fatalf("once free it has %q in %d records", p.text, p.used)
	}
}
