// This program drives sarama or kafka-go, with the commands that clients/others_test.go describes.
//
// Arguments: sarama|sarama-newest|kafka-go COMMAND BOOTSTRAP OPERAND...
package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"
)

// often replaces the clients' commit and heartbeat intervals.
const often = 200 * time.Millisecond

type client interface {
	// produce writes records of one partition, whose number is also that of the codec.
	produce(topic string, partition int32, records []record)
	consume(ctx context.Context, topic, group string)
	replace(oldTopic, newTopic string)
}

func main() {
	name, command, addrs, operands := os.Args[1], os.Args[2], strings.Split(os.Args[3], ","), os.Args[4:]
	c := map[string]client{
		"sarama":        saramaClient{addrs, sarama.DefaultVersion},
		"sarama-newest": saramaClient{addrs, sarama.MaxVersion},
		"kafka-go":      kafkaGoClient{addrs},
	}[name]
	switch command {
	case "produce":
		for partition, records := range readRecords() {
			c.produce(operands[0], partition, records)
		}
	case "consume":
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		c.consume(ctx, operands[0], operands[1])
	case "replace":
		c.replace(operands[0], operands[1])
	case "transact":
		c.(saramaClient).transact(operands[0], operands[1])
	default:
		log.Fatalf("there is no command %q", command)
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type record struct {
	partition  int32
	offset     int64
	time       time.Time
	key, value []byte
	headers    []header
}

type header struct {
	name  string
	value []byte
}

// readRecords returns the records on standard input, by partition.
func readRecords() map[int32][]record {
	records := map[int32][]record{}
	input := bufio.NewScanner(os.Stdin)
	input.Buffer(nil, 1<<20)
	for input.Scan() {
		fields := strings.Fields(input.Text())
		r := record{
			partition: int32(must(strconv.ParseInt(fields[0], 10, 32))), time: time.UnixMilli(must(strconv.ParseInt(fields[2], 10, 64))),
			key: decode(fields[3]), value: decode(fields[4]),
		}
		for i := 5; i < len(fields); i += 2 {
			r.headers = append(r.headers, header{fields[i], decode(fields[i+1])})
		}
		records[r.partition] = append(records[r.partition], r)
	}
	check(input.Err())
	return records
}

func (r record) print() {
	fields := []any{r.partition, r.offset, r.time.UnixMilli(), encode(r.key), encode(r.value)}
	for _, h := range r.headers {
		fields = append(fields, h.name, encode(h.value))
	}
	fmt.Println(fields...)
}

func decode(field string) []byte {
	if field == "null" {
		return nil
	}
	return must(hex.DecodeString(field[1:]))
}

func encode(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("x%x", data)
}
