"""Consumes in a group until SIGTERM, printing "owns PARTITIONS" and "record VALUE".

Arguments: bootstrap servers, topic, group, group.protocol.
"""

import signal
import sys
import threading

from confluent_kafka import Consumer, KafkaException


def main() -> None:
    bootstrap, topic, group, protocol = sys.argv[1:]
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": group,
        "group.protocol": protocol,
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": "100",
        "fetch.wait.max.ms": "100",
    }
    if protocol == "classic":
        settings["heartbeat.interval.ms"] = "200"
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    consumer = Consumer(settings)
    consumer.subscribe([topic])
    reported: list[int] = []
    while not stopping.is_set():
        message = consumer.poll(0.1)
        if message is not None:
            if message.error():
                raise KafkaException(message.error())
            print("record", (message.value() or b"").decode())
        owned = sorted(p.partition for p in consumer.assignment())
        if owned != reported:
            reported = owned
            print("owns", *owned)
    consumer.close()


main()
