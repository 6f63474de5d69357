package weirtest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/weirtest"
)

// In a test, cluster := weirtest.Start(t, ...) replaces Launch and Close.
func Example() {
	ctx := context.Background()
	cluster, err := weirtest.Launch(ctx, weirtest.Topic("orders", 3))
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.ConsumeTopics("orders"))
	if err != nil {
		log.Fatal(err)
	}

	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("one tea")}).FirstErr(); err != nil {
		log.Fatal(err)
	}
	for _, record := range client.PollFetches(ctx).Records() {
		fmt.Println(string(record.Value))
	}

	client.Close()
	if err := cluster.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: one tea
}
