"""How much each broker carries, and what a move would gain. No I/O.

Unevenness is the sum of each broker's squared distance from the mean, in every dimension, as a share of that mean.
Only a move that lowers it is made, so under a steady load no sequence of moves ever returns to where it began.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Dimension:
    unit: str
    """As it follows a figure."""
    scale: float = 1
    floor: float = 0
    """Means below this count as this, so that nothing moves for a trickle."""

    @property
    def is_measured(self) -> bool:
        return self.floor > 0


class Imbalance(NamedTuple):
    """Two brokers that differ in one dimension by more than the tolerance."""

    dimension: int
    source: int
    target: int

    def is_eased_by(self, gains: Sequence[float]) -> bool:
        """Without doing more harm in the others."""
        return gains[self.dimension] > 0 and sum(gains) > 0


class Scales:
    def __init__(
        self,
        dimensions: Sequence[Dimension],
        brokers: Sequence[int],
        carried: Iterable[tuple[int, Sequence[float]]],
        tolerance: float,
    ) -> None:
        """`carried` has a broker and the weights of one thing on it. Only `brokers` are to share them."""
        self.dimensions = dimensions
        self._brokers = brokers
        self._tolerance = tolerance
        self._loads = {broker: [0.0] * len(dimensions) for broker in brokers}
        for broker, weights in carried:
            loads = self._loads.setdefault(broker, [0.0] * len(dimensions))
            for index, weight in enumerate(weights):
                loads[index] += weight
        totals = map(sum, zip(*self._loads.values(), strict=True))
        self._means = [
            max(total / len(brokers), each.floor) or 1 for total, each in zip(totals, dimensions, strict=True)
        ]

    def imbalances(self, dimension: int) -> list[Imbalance]:
        """The greatest first."""
        shares = {each: self._loads[each][dimension] / self._means[dimension] for each in self._brokers}
        gaps = {(more, less): shares[more] - shares[less] for more, less in permutations(shares, 2)}
        uneven = sorted((pair for pair, gap in gaps.items() if gap > self._tolerance), key=lambda pair: -gaps[pair])
        return [Imbalance(dimension, *pair) for pair in uneven]

    def heft(self, weights: Sequence[float]) -> float:
        return sum(weight / mean for weight, mean in zip(weights, self._means, strict=True))

    def gains(self, weights: Sequence[float], source: int, target: int) -> list[float]:
        """In each dimension. One that is measured must gain by a margin, or noise could undo the move."""
        gains = []
        for each, weight, mean, gap in zip(
            self.dimensions, weights, self._means, self._gaps(source, target), strict=True
        ):
            margin = self._tolerance / 2 if each.is_measured else _ROUNDING
            gains.append(weight / mean * (gap - weight / mean - margin))
        return gains

    def describe(self, imbalance: Imbalance) -> str:
        index, source, target = imbalance
        each = self.dimensions[index]
        more, less = (f"{self._loads[one][index] / each.scale:,.{int(each.is_measured)}f}" for one in (source, target))
        return f"broker {source} had {more} {each.unit}, and broker {target} had {less}"

    def shift(self, weights: Sequence[float], source: int, target: int) -> None:
        for index, weight in enumerate(weights):
            self._loads[source][index] -= weight
            self._loads[target][index] += weight

    def _gaps(self, source: int, target: int) -> list[float]:
        loads = zip(self._loads[source], self._loads[target], self._means, strict=True)
        return [(more - less) / mean for more, less, mean in loads]
