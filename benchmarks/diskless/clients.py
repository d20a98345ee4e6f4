"""A cluster on the S3 server, and steady librdkafka clients for it."""

import contextlib
import random
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition

from benchmarks.testbed import Headrace, TestbedError
from benchmarks.testbed.s3 import S3Server

DISKLESS = {"diskless.enable": "true"}
VALUE_BYTES = 1000
_TIMEOUT_S = 60


def cluster_on(store: S3Server, directory: Path, brokers: int = 1) -> Headrace:
    """In the agent view. Nothing is merged, so every call to the store is one that a client has caused."""
    settings = store.settings | {"agent.listeners": "PLAINTEXT", "diskless.merge.interval.ms": "3600000"}
    return Headrace(directory, brokers, settings=settings, variables=store.variables)


def produce(
    cluster: Headrace, topic: str, partitions: int, records: int, records_per_s: int, config: Mapping[str, str | int]
) -> list[float]:
    """To each partition in turn. Returns the milliseconds from when each record was due until its acknowledgement."""
    latencies_ms: list[float] = []

    def note(due_s: float, error: KafkaError | None, _: Message) -> None:
        if error is not None:
            raise TestbedError(f"A send to {topic} failed: {error}")
        latencies_ms.append((time.perf_counter() - due_s) * 1000)

    producer, value = Producer({"bootstrap.servers": cluster.bootstrap, **config}), random.randbytes(VALUE_BYTES)
    producer.list_topics(topic, _TIMEOUT_S)
    began_s = time.perf_counter() + 1  # For it to connect.
    for number in range(records):
        due_s = began_s + number / records_per_s
        while time.perf_counter() < due_s:
            if not producer.poll(0):
                time.sleep(0.0005)
        producer.produce(topic, value, partition=number % partitions, on_delivery=partial(note, due_s))
    while producer.flush(0.001):
        pass
    return latencies_ms


@contextlib.contextmanager
def consuming(cluster: Headrace, topic: str, partitions: int, records: int, zone: str, count: int) -> Iterator[None]:
    """So many consumers each read the whole topic. The block ends once all have."""

    def consume(number: int) -> None:
        config = {"bootstrap.servers": cluster.bootstrap, "client.id": f"{number},headrace_az={zone}", "group.id": "-"}
        with contextlib.closing(Consumer({**config, "enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(partitions)])
            left = records
            while left > 0:
                messages = consumer.consume(min(left, 1000), _TIMEOUT_S)
                if not messages or any(each.error() for each in messages):
                    raise TestbedError(f"A consumer of {topic} has failed with {left} records to go.")
                left -= len(messages)

    with ThreadPoolExecutor(count) as pool:
        outcomes = pool.map(consume, range(count))
        yield
        list(outcomes)
