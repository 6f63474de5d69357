// Command client writes numbered records and reads the whole topic back. The compose tests run it in a container.
package main

import (
	"context"
	"flag"
	"log"
	"strings"
	"time"

	"github.com/weirmq/weir/compat-tests/compose/records"
)

func main() {
	bootstrap := flag.String("bootstrap", "", "host:port,...")
	topic := flag.String("topic", "", "the topic")
	first := flag.Int("first", 0, "the first number to write")
	end := flag.Int("end", 0, "the number after the last")
	flag.Parse()
	if err := run(strings.Split(*bootstrap, ","), *topic, *first, *end); err != nil {
		log.Fatal(err)
	}
}

func run(bootstrap []string, topic string, first, end int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	defer cancel()
	if err := records.Write(ctx, bootstrap, topic, first, end); err != nil {
		return err
	}
	return records.Check(ctx, bootstrap, topic, end)
}
