"""Produces and consumes keyed records at the default settings, as bench/clients.go describes.

Arguments: BOOTSTRAP TOPIC NANOSECONDS, and any KEY=VALUE settings for the consumer.
"""

import sys
import time

from confluent_kafka import Consumer, Producer

STRIDE = 500
POLL_SECONDS = 0.01


class KeyedLoad:
    def __init__(self, bootstrap: str, topic: str, events: list[bytes], settings: dict[str, str]) -> None:
        self.topic = topic
        self.events = events
        self.keys = [b"%d" % key for key in range(len(events))]
        self.due = {key: n for n, key in enumerate(self.keys)}
        self.sent = self.consumed = 0
        self.producer = Producer({"bootstrap.servers": bootstrap})
        self.consumer = Consumer(
            {"bootstrap.servers": bootstrap, "group.id": topic, "auto.offset.reset": "earliest", **settings}
        )

    def value(self, n: int) -> bytes:
        return n.to_bytes(8, "big") + self.events[n % len(self.events)]

    def produce(self) -> None:
        try:
            for n in range(self.sent, self.sent + STRIDE):
                self.producer.produce(self.topic, self.value(n), self.keys[n % len(self.keys)])
                self.sent += 1
        except BufferError:
            self.producer.poll(POLL_SECONDS)
        self.producer.poll(0)

    def consume(self, timeout: float) -> None:
        for message in self.consumer.consume(2 * STRIDE, timeout):
            key = message.key()
            if key is None or message.value() != self.value(self.due[key]):
                sys.exit(f"offset {message.offset()} is not the next record of its key: {message.error()}")
            self.due[key] += len(self.keys)
            self.consumed += 1

    def run(self, nanos: int) -> None:
        self.producer.list_topics(self.topic)
        self.consumer.subscribe([self.topic])
        while not self.consumer.assignment():
            self.consume(POLL_SECONDS)
        start = time.monotonic_ns()
        while time.monotonic_ns() - start < nanos:
            self.produce()
            self.consume(0)
        while self.consumed < self.sent:
            self.consume(POLL_SECONDS)
        print(self.consumed, time.monotonic_ns() - start)
        self.producer.flush()
        self.consumer.close()


if __name__ == "__main__":
    overrides = dict(setting.split("=", 1) for setting in sys.argv[4:])
    KeyedLoad(sys.argv[1], sys.argv[2], sys.stdin.buffer.read().splitlines(), overrides).run(int(sys.argv[3]))
