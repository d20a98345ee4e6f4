"""Load that goes on in the background, from a JVM of its own."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

from benchmarks.load import Server, describe_round, start_java
from benchmarks.workloads import Pattern, Unit, Workload

VALUE_BYTES = 1000
_DISTINCT_VALUES = 1024
_BUFFER_BYTES = 2_000_000  # A producer that is held has this much to send once it is told to end.


class Kind(Enum):
    WRITES = auto()  # Java producers, which fail if a record has to be sent again.
    READS = auto()  # Java consumers, from the start of the topic.
    REQUESTS = auto()  # Connections that each send ApiVersions again at once, whatever delay they are told.
    LOGINS = auto()  # Threads that each connect, log in and leave, again and again.


@dataclass(frozen=True)
class Offer:
    kind: Kind
    clients: int = 1
    bytes_per_s: float = 0  # From each producer.
    producer_config: Mapping[str, str] = field(default_factory=dict)


class Traffic:
    def __init__(self) -> None:
        self._java = start_java("Traffic", "ERROR")  # The client warns of each delay.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._java.close()

    @contextlib.contextmanager
    def offering(self, offer: Offer, servers: Sequence[Server], topic: str) -> Iterator[None]:
        """To each server. Fails at the end if any client did."""
        for server in servers:
            self._call("begin", offer, server, topic)
        yield
        self._java.call("end")

    @contextlib.contextmanager
    def counting(self) -> Iterator[dict[str, float]]:
        """Afterwards it holds, by user, the records, requests or logins that were done in a second."""
        rates: dict[str, float] = {}
        before = self._java.call("count")
        yield rates
        after = self._java.call("count")
        elapsed_s = (after["at_ns"] - before["at_ns"]) / 1e9
        rates |= {user: (done - before["done"][user]) / elapsed_s for user, done in after["done"].items()}

    def rates_over(self, duration_s: float) -> dict[str, float]:
        with self.counting() as rates:
            time.sleep(duration_s)
        return rates

    def settle(self, server: Server, topic: str) -> None:
        """Creates the topic, and leaves the connection open."""
        self._call("settle", Offer(Kind.LOGINS), server, topic)

    def _call(self, method: str, offer: Offer, server: Server, topic: str) -> None:
        config = {"buffer.memory": str(_BUFFER_BYTES), **offer.producer_config}
        pace = round(offer.bytes_per_s / VALUE_BYTES)
        shape = Workload(
            "", Pattern.PACED, Unit.RECORDS_PER_S, _DISTINCT_VALUES, VALUE_BYTES, config, offer.clients, pace
        )
        self._java.call(method, kind=offer.kind.name.lower(), **describe_round(shape, server, topic))
