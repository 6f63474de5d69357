package inspect

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Total sums a topic's offsets over its partitions. A figure is Unknown unless every leader answered.
type Total struct {
	Name     string `json:"name"`
	Internal bool   `json:"internal"`
	Written  int64  `json:"written"` // offsets ever taken
	Kept     int64  `json:"kept"`    // offsets between the starts and the ends, some of which compaction may have emptied
}

// Totals returns a Total for every topic that the caller may see, and when the ends were read.
func Totals(ctx context.Context, cl *kgo.Client) ([]Total, time.Time, error) {
	meta, err := metadata(ctx, cl, nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	led := withLeaders(meta.Topics...)
	starts, ends := listOffsets(ctx, cl, led, earliest, false), listOffsets(ctx, cl, led, latest, false)
	at, totals := time.Now(), make([]Total, len(meta.Topics))
	for i, t := range meta.Topics {
		total := Total{Name: *t.Topic, Internal: t.IsInternal}
		for _, p := range t.Partitions {
			id := partitionID{total.Name, p.Partition}
			start, end := starts.orUnknown(id), ends.orUnknown(id)
			if start == Unknown || end == Unknown {
				total.Written, total.Kept = Unknown, Unknown
				break
			}
			total.Written, total.Kept = total.Written+end, total.Kept+end-start
		}
		totals[i] = total
	}
	return totals, at, nil
}
