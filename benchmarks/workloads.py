"""The workloads, as data. Every producer is idempotent, and waits for all replicas."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

PARTITIONS = 12


class Pattern(Enum):
    STREAM = auto()  # One Java producer sends as fast as it can.
    SPREAD = auto()  # The same, but each record goes to the next partition, so that all are active at once.
    LOCKSTEP = auto()  # Several Java producers each wait for one record at a time.
    BACKLOG = auto()  # One Java consumer reads a stream that was written beforehand.
    PACED = auto()  # One Java producer sends on a schedule, and a consumer notes how late each record arrives.
    ACKNOWLEDGED = auto()  # The same with no consumer. It notes how late each acknowledgement arrives.
    LIBRDKAFKA = auto()  # One librdkafka producer sends as fast as it can, to each partition in turn.
    TRANSACTIONAL = auto()  # Java producers each commit one transaction at a time, over three partitions.


class Unit(Enum):
    """How the speed of a workload is stated."""

    MEGABYTES_PER_S = auto()
    RECORDS_PER_S = auto()
    TRANSACTIONS_PER_S = auto()
    LATENCY_MS = auto()


@dataclass(frozen=True)
class Workload:
    name: str
    pattern: Pattern
    unit: Unit
    records: int  # In one round, from all producers together.
    value_bytes: int
    producer_config: Mapping[str, str] = field(default_factory=dict)
    producers: int = 1
    records_per_s: int | None = None  # The schedule of a paced workload.
    records_per_transaction: int = 1
    partitions: int = PARTITIONS
    has_text: bool = False  # Values are random words, which compress, and not random bytes.

    def scaled(self, factor: float) -> Self:
        size = self.records_per_transaction
        return replace(self, records=max(round(self.records * factor / size), 1) * size)


_BULK = Workload(
    "bulk",
    Pattern.STREAM,
    Unit.MEGABYTES_PER_S,
    records=1_000_000,
    value_bytes=1000,
    producer_config={"batch.size": "1000000", "linger.ms": "10"},
)

_DEFAULT = Workload("default", Pattern.STREAM, Unit.RECORDS_PER_S, records=4_000_000, value_bytes=100)

_TXN1 = Workload(
    "txn1", Pattern.TRANSACTIONAL, Unit.TRANSACTIONS_PER_S, records=1000, value_bytes=100, records_per_transaction=10
)

PROBE = Workload("probe", Pattern.PACED, Unit.LATENCY_MS, records=0, value_bytes=100, records_per_s=500)
"""It runs for as long as a fault takes."""

WORKLOADS = {
    workload.name: workload
    for workload in (
        _BULK,
        _DEFAULT,
        Workload(
            "chatty",
            Pattern.LOCKSTEP,
            Unit.RECORDS_PER_S,
            records=48_000,
            value_bytes=100,
            producer_config={"linger.ms": "0"},
            producers=16,
        ),
        replace(_BULK, name="backlog", pattern=Pattern.BACKLOG),
        Workload(
            "latency",
            Pattern.PACED,
            Unit.LATENCY_MS,
            records=5000,
            value_bytes=1000,
            producer_config={"linger.ms": "0"},
            records_per_s=1000,
        ),
        Workload("librdkafka", Pattern.LIBRDKAFKA, Unit.RECORDS_PER_S, records=1_000_000, value_bytes=100),
        replace(_DEFAULT, name="partitions", pattern=Pattern.SPREAD, records=1_000_000, partitions=1000),
        *(
            replace(_DEFAULT, name=codec, records=records, producer_config={"compression.type": codec}, has_text=True)
            for codec, records in {"gzip": 1_000_000, "snappy": 2_000_000, "lz4": 2_000_000, "zstd": 2_000_000}.items()
        ),
        _TXN1,
        replace(_TXN1, name="txn16", records=16_000, producers=16),
    )
}
