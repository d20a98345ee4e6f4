"""How much each broker carries, and what a move would gain. No I/O.

Unevenness is the sum of each broker's squared distance from the mean, in every dimension, as a share of that mean.
Only a move that lowers it is made, so under a steady load no sequence of moves ever returns to where it began.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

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


class Scales:
    def __init__(
        self,
        dimensions: Sequence[Dimension],
        brokers: Sequence[int],
        carried: Iterable[tuple[int, Sequence[float]]],
        tolerance: float,
    ) -> None:
        """`carried` has a broker and the weights of one thing on it. Only `brokers` are to share them."""
        self._dimensions = dimensions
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

    def gaps(self, source: int, target: int) -> list[float]:
        loads = zip(self._loads[source], self._loads[target], self._means, strict=True)
        return [(more - less) / mean for more, less, mean in loads]

    def is_uneven(self, source: int, target: int) -> bool:
        return max(self.gaps(source, target)) > self._tolerance

    def heft(self, weights: Sequence[float]) -> float:
        return sum(weight / mean for weight, mean in zip(weights, self._means, strict=True))

    def gains(self, weights: Sequence[float], source: int, target: int) -> list[float]:
        """In each dimension. One that is measured must gain by a margin, or noise could undo the move."""
        gains = []
        for each, weight, mean, gap in zip(
            self._dimensions, weights, self._means, self.gaps(source, target), strict=True
        ):
            margin = self._tolerance / 2 if each.is_measured else _ROUNDING
            gains.append(weight / mean * (gap - weight / mean - margin))
        return gains

    def reason(self, gains: Sequence[float], source: int, target: int) -> str | None:
        """None unless the move gains overall, and in some dimension in which the two are uneven."""
        gaps = self.gaps(source, target)
        uneven = [index for index, gap in enumerate(gaps) if gap > self._tolerance and gains[index] > 0]
        if sum(gains) <= 0 or not uneven:
            return None
        each = self._dimensions[index := max(uneven, key=gains.__getitem__)]
        more, less = (
            f"{self._loads[broker][index] / each.scale:,.{int(each.is_measured)}f}" for broker in (source, target)
        )
        return f"broker {source} had {more} {each.unit}, and broker {target} had {less}"

    def shift(self, weights: Sequence[float], source: int, target: int) -> None:
        for index, weight in enumerate(weights):
            self._loads[source][index] -= weight
            self._loads[target][index] += weight
