"""With each file of settings, commits a record to three partitions and reads them in a group.

Arguments: PREFIX FILE...; the topic is the prefix followed by the file's client.id.
"""

import sys
import time
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, Producer

VALUE = b"0123456789" * 30_000


def is_refused(settings: dict[str, Any], name: str) -> bool:
    outcomes: list[bool] = []

    def on_error(error: KafkaError) -> None:
        if error.code() == KafkaError._AUTHENTICATION:
            outcomes.append(True)

    producer = Producer({**settings, "error_cb": on_error})
    producer.produce(name, b"probe", on_delivery=lambda error, _: outcomes.append(error is not None))
    while not outcomes:
        producer.poll(0.1)
    producer.purge()
    return outcomes[0]


def round_trip(settings: dict[str, Any], name: str) -> int:
    producer = Producer({**settings, "transactional.id": name})
    producer.poll(0)
    producer.init_transactions()
    producer.begin_transaction()
    for partition in range(3):
        producer.produce(name, VALUE, partition=partition)
    producer.commit_transaction()

    consumer = Consumer({**settings, "group.id": name, "auto.offset.reset": "earliest"})
    consumer.subscribe([name])
    read = 0
    while read < 3:
        message = consumer.poll(0.2)
        if message is not None and message.error() is not None:
            sys.exit(f"consuming failed: {message.error()}")
        if message is not None and message.value() == VALUE:
            read += 1
    consumer.close()
    return read


def run(prefix: str, file: str) -> None:
    settings: dict[str, Any] = dict(line.split("=", 1) for line in Path(file).read_text().splitlines())
    if settings.get("sasl.mechanism") == "OAUTHBEARER":
        token = settings.pop("sasl.password")
        settings["oauth_cb"] = lambda _: (token, time.time() + 600)
    login = settings["client.id"]
    print(login, "refused" if is_refused(settings, prefix + login) else f"read {round_trip(settings, prefix + login)}")


if __name__ == "__main__":
    for path in sys.argv[2:]:
        run(sys.argv[1], path)
