"""Produces and consumes records as lines, in the format that clients/record_test.go describes.

Arguments: produce BOOTSTRAP TOPIC, or consume BOOTSTRAP TOPIC GROUP eager|cooperative.
"""

import signal
import sys
import threading

from confluent_kafka import Consumer, KafkaError, Message, Producer

from record_lines import CODECS, decode, encode, headers_of


def check_delivery(error: KafkaError | None, _: Message) -> None:
    if error is not None:
        sys.exit(f"delivery failed: {error}")


def produce(bootstrap: str, topic: str) -> None:
    lines = [line.split() for line in sys.stdin]
    for partition, codec in enumerate(CODECS):
        producer = Producer({"bootstrap.servers": bootstrap, "compression.type": codec, "enable.idempotence": True})
        for fields in lines:
            if int(fields[0]) == partition:
                producer.produce(
                    topic,
                    partition=partition,
                    timestamp=int(fields[2]),
                    key=decode(fields[3]),
                    value=decode(fields[4]),
                    headers=headers_of(fields),
                    on_delivery=check_delivery,
                )
        producer.flush()


def consume(bootstrap: str, topic: str, group: str, rebalancing: str) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 200,
            "heartbeat.interval.ms": 200,
            "reconnect.backoff.max.ms": 500,
            "partition.assignment.strategy": "cooperative-sticky" if rebalancing == "cooperative" else "range",
        }
    )
    consumer.subscribe([topic])
    while not stop.is_set():
        message = consumer.poll(0.2)
        if message is None:
            continue
        if message.error() is not None:
            sys.exit(f"consuming failed: {message.error()}")
        fields = [message.partition(), message.offset(), message.timestamp()[1]]
        headers = message.headers() or []
        assert isinstance(headers, list)
        print(*fields, encode(message.key()), encode(message.value()), *(f"{k} {encode(v)}" for k, v in headers))
    consumer.close()


if __name__ == "__main__":
    if sys.argv[1] == "produce":
        produce(*sys.argv[2:])
    else:
        consume(*sys.argv[2:])
