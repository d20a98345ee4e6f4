"""A producer that behaves, and notes how long it waits."""

from dataclasses import replace

from benchmarks.load import Load, Server
from benchmarks.samples import percentile
from benchmarks.workloads import PARTITIONS, WORKLOADS, Pattern

_WORKLOAD = replace(WORKLOADS["latency"], pattern=Pattern.ACKNOWLEDGED)
_WARM_UP_ROUNDS = 3


class Bystander:
    """It fails if a record has to be sent again, or is not stored."""

    def __init__(self, load: Load, server: Server) -> None:
        self._load, self._server, self._rounds = load, server, 0
        server.topics.create("bystander", PARTITIONS, server.replication.factor)
        self.p99_ms(_WARM_UP_ROUNDS)

    def p99_ms(self, rounds: int = 2) -> float:
        latencies_ms: list[float] = []
        for _ in range(rounds):
            latencies_ms += self._load.measure(_WORKLOAD, self._server, "bystander", self._rounds).latencies_ms
            self._rounds += 1
        return percentile(latencies_ms, 99)
