"""Commits, aborts and is fenced on one topic, then copies what was committed to another in upper case.

Arguments: bootstrap servers, source topic, sink topic, and the transactional ID, which is also the group.
"""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

bootstrap, source, sink, name = sys.argv[1:]


def start_producer() -> Producer:
    started = Producer({"bootstrap.servers": bootstrap, "transactional.id": name})
    started.init_transactions()
    return started


def write(writer: Producer, topic: str, *values: str) -> None:
    writer.begin_transaction()
    for value in values:
        writer.produce(topic, value)
    writer.flush()


zombie = start_producer()
write(zombie, source, "first", "second")
zombie.commit_transaction()
write(zombie, source, "aborted")
zombie.abort_transaction()
write(zombie, source, "fenced")
producer = start_producer()
try:
    zombie.commit_transaction()
except KafkaException as error:
    if error.args[0].code() != KafkaError._FENCED:
        raise
    print("fenced")
write(producer, source, "last")
producer.commit_transaction()

# One record goes in each transaction. The second transaction is aborted and done again.
consumer = Consumer(
    {
        "bootstrap.servers": bootstrap,
        "group.id": name,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
)
consumer.subscribe([source])
for transaction in range(4):
    record = consumer.poll()
    if record is None or record.error():
        raise KafkaException("no record" if record is None else record.error())
    write(producer, sink, (record.value() or b"").decode().upper())
    position = consumer.position([TopicPartition(source, 0)])
    producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata())
    if transaction == 1:
        producer.abort_transaction()
        consumer.seek(consumer.committed([TopicPartition(source, 0)])[0])
    else:
        producer.commit_transaction()
consumer.close()
