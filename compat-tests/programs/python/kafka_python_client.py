"""Drives kafka-python, with the commands that clients/others_test.go describes."""

import signal
import sys
import threading
from collections.abc import Callable

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import InvalidProducerEpochError, ProducerFencedError

from record_lines import CODECS, decode, encode, headers_of


def produce(bootstrap: list[str], topic: str) -> None:
    lines = [line.split() for line in sys.stdin]
    for partition, codec in enumerate(CODECS):
        producer = KafkaProducer(bootstrap_servers=bootstrap, compression_type=None if codec == "none" else codec)
        results = [
            producer.send(
                topic,
                partition=partition,
                timestamp_ms=int(fields[2]),
                key=decode(fields[3]),
                value=decode(fields[4]),
                headers=headers_of(fields),
            )
            for fields in lines
            if int(fields[0]) == partition
        ]
        for result in results:
            result.get()
        producer.close()


def consume(bootstrap: list[str], topic: str, group: str, _rebalancing: str) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        auto_commit_interval_ms=200,
        heartbeat_interval_ms=200,
    )
    while not stop.is_set():
        for records in consumer.poll(timeout_ms=1000).values():
            for r in records:
                headers = (f"{name} {encode(value)}" for name, value in r.headers)
                print(r.partition, r.offset, r.timestamp, encode(r.key), encode(r.value), *headers)
    consumer.close()


def replace(bootstrap: list[str], old_topic: str, new_topic: str) -> None:
    admin = KafkaAdminClient(bootstrap_servers=bootstrap)
    brokers = len(admin.describe_cluster()["brokers"])
    described = admin.describe_configs([ConfigResource("topic", old_topic)])["topic"][old_topic]
    settings = {"retention.ms": described["retention.ms"]["value"]}
    admin.create_topics({new_topic: {"num_partitions": 2, "replication_factor": brokers, "configs": settings}})
    admin.delete_topics([old_topic])
    admin.close()


def transact(bootstrap: list[str], topic: str, name: str) -> None:
    def start() -> KafkaProducer:
        producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=name)
        producer.init_transactions()
        return producer

    def write(producer: KafkaProducer, value: bytes, group_offset: int | None = None) -> KafkaProducer:
        producer.begin_transaction()
        producer.send(topic, value).get()
        if group_offset is not None:
            offsets = {TopicPartition(topic, 0): OffsetAndMetadata(group_offset, "", -1)}
            producer.send_offsets_to_transaction(offsets, name)
        return producer

    zombie = start()
    write(zombie, b"first", 1).commit_transaction()
    write(zombie, b"aborted", 2).abort_transaction()
    write(zombie, b"fenced")
    successor = start()
    try:
        zombie.commit_transaction()
    except (ProducerFencedError, InvalidProducerEpochError):
        print("fenced")
    write(successor, b"last").commit_transaction()


COMMANDS: dict[str, Callable[..., None]] = {f.__name__: f for f in (produce, consume, replace, transact)}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](sys.argv[2].split(","), *sys.argv[3:])
