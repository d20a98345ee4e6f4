"""Turns the counters of many processes into rates. No I/O."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)


class Rates(Generic[_Key]):
    """A process's first answer gives no rate, and a counter that has fallen has started again."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[float, Mapping[_Key, float]]] = {}

    def since_last(self, counts: Mapping[int, Mapping[_Key, float]], now_s: float) -> dict[_Key, float]:
        """`counts` has those of each process by its epoch. Returns the sums that are not zero."""
        rates = defaultdict[_Key, float](float)
        for epoch in counts.keys() & self._last.keys():
            then_s, earlier = self._last[epoch]
            for key, count in counts[epoch].items():
                if count != (before := earlier.get(key, 0)):
                    rates[key] += (count - before if count > before else count) / (now_s - then_s)
        self._last = {epoch: (now_s, each) for epoch, each in counts.items()}
        return dict(rates)
