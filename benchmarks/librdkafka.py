"""The load of a librdkafka producer, which unlike Java's sends one partition in each request."""

import itertools
import random
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, Message, Producer

from benchmarks.testbed import TestbedError
from benchmarks.workloads import Workload

_DISTINCT_VALUES = 1024
_TIMEOUT_S = 120


def produce(workload: Workload, connection: Mapping[str, Any], topic: str) -> float:
    """Returns the seconds from the first send to the last acknowledgement."""
    failures: list[KafkaError | None] = []

    def note_failure(error: KafkaError | None, _: Message) -> None:
        failures.append(error)

    def check() -> None:
        if failures:
            raise TestbedError(f"A send to {topic} failed: {failures[0]}")

    producer = Producer(
        {
            **connection,
            "acks": "all",
            "enable.idempotence": True,
            "message.timeout.ms": _TIMEOUT_S * 1000,
            # A Python call for each success would make the client the limit. Every send either fails or succeeds
            # before `flush` returns, so hearing of the failures is enough.
            "delivery.report.only.error": True,
            "on_delivery": note_failure,
            **workload.producer_config,
        }
    )
    distinct_values = min(_DISTINCT_VALUES, workload.records)
    values = itertools.cycle([random.randbytes(workload.value_bytes) for _ in range(distinct_values)])
    sends = itertools.islice(zip(values, itertools.cycle(range(workload.partitions))), workload.records)

    # librdkafka can wait half a second before it asks for a producer id, so the first record is not timed.
    producer.list_topics(topic, timeout=_TIMEOUT_S)
    value, partition = next(sends)
    producer.produce(topic, value, None, partition)
    producer.flush()
    check()

    start = time.perf_counter()
    for value, partition in sends:
        while True:
            try:
                producer.produce(topic, value, None, partition)
                break
            except BufferError:
                producer.poll(0.001)
                check()
    # One long flush sleeps in steps of many milliseconds when no reports arrive.
    while producer.flush(0.001):
        check()
    elapsed_s = time.perf_counter() - start
    check()
    return elapsed_s
