"""The librdkafka client of the chaos suite. It prints each record that was acknowledged or read.

Arguments: produce|consume BOOTSTRAP TOPIC PARTITIONS. The producer reads lines of PARTITION KEY VALUE.
"""

import sys

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

IMPATIENT = {"socket.timeout.ms": 3000, "socket.connection.setup.timeout.ms": 2000, "reconnect.backoff.max.ms": 500}


def show(message: Message) -> None:
    offset = message.offset()  # A record that was retried may be acknowledged without one.
    print(message.partition(), -1 if offset is None else offset, end=" ")
    print((message.key() or b"").decode(), (message.value() or b"").decode())


def delivered(error: KafkaError | None, message: Message) -> None:
    if error is not None:
        sys.exit(f"delivery failed: {error}")
    show(message)


def produce(bootstrap: str, topic: str) -> None:
    settings = {"enable.idempotence": True, "message.timeout.ms": 0, "request.timeout.ms": 2000}
    producer = Producer({"bootstrap.servers": bootstrap, **settings, **IMPATIENT})
    for line in sys.stdin:
        partition, key, value = line.split()
        producer.produce(topic, partition=int(partition), key=key, value=value, on_delivery=delivered)
        producer.poll(0)
    producer.flush()


def consume(bootstrap: str, topic: str, partitions: int) -> None:
    # Unless it is told to, librdkafka does not look at checksums.
    settings = {"group.id": topic, "enable.auto.commit": False, "auto.offset.reset": "error", "check.crcs": True}
    consumer = Consumer({"bootstrap.servers": bootstrap, **settings, **IMPATIENT})
    consumer.assign([TopicPartition(topic, partition, 0) for partition in range(partitions)])
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        error = message.error()
        if error is None:
            show(message)
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            sys.exit(f"the log went back: {error}")


if __name__ == "__main__":
    if sys.argv[1] == "produce":
        produce(sys.argv[2], sys.argv[3])
    else:
        consume(sys.argv[2], sys.argv[3], int(sys.argv[4]))
