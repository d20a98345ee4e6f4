"""What a round measures, and the statistics that are drawn from rounds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

ROUNDS_WITHOUT_A_NEW_LOW = 3


@dataclass(frozen=True)
class Sample:
    """One round of one workload against one server."""

    records: int
    elapsed_s: float
    server_cpu_s: float
    latencies_ms: Sequence[float] = ()

    @property
    def records_per_s(self) -> float:
        return self.records / self.elapsed_s

    @property
    def cpu_us_per_record(self) -> float:
        return self.server_cpu_s * 1e6 / self.records


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(statistics.median(values), min(values), max(values))

    @classmethod
    def of_ratios(cls, numerators: Sequence[float], denominators: Sequence[float]) -> Self:
        """Divides round by round, which cancels whatever slowed the machine for both servers at the time."""
        return cls.of([above / below for above, below in zip(numerators, denominators, strict=True)])


def percentile(values: Sequence[float], percent: int) -> float:
    """The least of `values` that `percent` percent of them do not exceed."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def is_warm(cpu_by_round: Sequence[float]) -> bool:
    """Whether three rounds in a row, the latest three, brought no new low in the server's CPU time."""
    earlier, latest = cpu_by_round[:-ROUNDS_WITHOUT_A_NEW_LOW], cpu_by_round[-ROUNDS_WITHOUT_A_NEW_LOW:]
    return bool(earlier) and min(latest) >= min(earlier)


def describe_excess(own_s: Sequence[float], base_s: Sequence[float]) -> str:
    """The mean of the rounds, and twice its standard error."""
    excesses = [(own - base) / statistics.mean(base_s) for own, base in zip(own_s, base_s, strict=True)]
    return f"{statistics.mean(excesses):+.1%} ± {2 * statistics.stdev(excesses) / math.sqrt(len(excesses)):.1%}"
