"""Says which brokers are slow beside their peers, and when they have recovered. No I/O."""

import statistics
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

_CHECKS = 10
_RATIO = 3
_CHECKS_TO_RECOVER = 30
_MAX_DOUBLINGS = 5
_CHECKS_TO_FORGIVE = 3600
_TURNS_PER_CALL = 4  # Of the caller's loop.


@dataclass(frozen=True)
class Check:
    call_s: float
    stall_s: float
    """How late the node says that its timers run."""

    def delay_s(self, own_stall_s: float) -> float:
        """The call's time shows a slow network, but only beyond what the monitor's own process has added to it."""
        return max(self.call_s - _TURNS_PER_CALL * own_stall_s, self.stall_s)


@dataclass(frozen=True)
class Verdict:
    broker_id: int
    is_outlier: bool
    reason: str


class Outliers:
    """A broker without leaderships has less to do and may look well, so each relapse doubles the time to recover."""

    def __init__(self) -> None:
        self._delays_s: dict[int, deque[float]] = {}
        self._well_for = Counter[int]()
        self._demotions = Counter[int]()

    def delay_s(self, broker_id: int) -> float:
        return statistics.median(self._delays_s.get(broker_id) or [0])

    def note_demoted(self, broker_id: int) -> None:
        self._demotions[broker_id] += 1

    def judge(self, delays_s: Mapping[int, float], demoted: Set[int], least_s: float) -> Iterator[Verdict]:
        """Takes one check of every active broker. Fewer than half are ever demoted, or one of two."""
        self._delays_s = {each: self._delays_s.get(each, deque(maxlen=_CHECKS)) for each in delays_s}
        for broker_id, delay_s in delays_s.items():
            self._delays_s[broker_id].append(delay_s)
        known_s = {each: self.delay_s(each) for each, checks in self._delays_s.items() if len(checks) == _CHECKS}
        room = max(1, (len(delays_s) - 1) // 2) - len(demoted)
        for broker_id, own_s in sorted(known_s.items(), key=lambda each: -each[1]):
            peers_s = statistics.median([s for each, s in known_s.items() if each != broker_id] or [own_s])
            limit_s = max(least_s, _RATIO * peers_s)
            self._well_for[broker_id] = self._well_for[broker_id] + 1 if own_s <= limit_s / 2 else 0
            if self._well_for[broker_id] >= _CHECKS_TO_FORGIVE:
                del self._demotions[broker_id]
            reason = f"broker {broker_id} kept work waiting {own_s * 1000:.0f} ms, and its peers {peers_s * 1000:.0f}"
            if broker_id not in demoted and own_s > limit_s and room > 0:
                room -= 1
                yield Verdict(broker_id, True, reason)
            elif broker_id in demoted and self._has_recovered(broker_id):
                yield Verdict(broker_id, False, reason)

    def _has_recovered(self, broker_id: int) -> bool:
        doublings = min(max(0, self._demotions[broker_id] - 1), _MAX_DOUBLINGS)
        return self._well_for[broker_id] >= _CHECKS_TO_RECOVER << doublings
