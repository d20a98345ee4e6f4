"""Chooses the partition of an event without a key: the same for a while, and none of a slow broker. No I/O."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random

_SMOOTHING = 0.2
_OUTLIER_RATIO = 3
_OUTLIER_MARGIN_S = 0.1
_REST_S = 10.0


class Steering:
    def __init__(self, stick_s: float, random: Random) -> None:
        self.leaders: Mapping[str, Sequence[int]] = {}
        """Of each partition, or -1."""
        self._stick_s = stick_s
        self._random = random
        self._choices: dict[str, tuple[int, int, float]] = {}  # A partition, its leader, and until when.
        self._latencies_s: dict[int, float] = {}
        self._unanswered = defaultdict[int, Counter[float]](Counter)  # By broker and time of sending, the oldest first.
        self._rests_until_s: dict[int, float] = {}

    def choose(self, topic: str, now_s: float) -> tuple[int, int] | None:
        """A partition and its leader, if any has one."""
        partition, leader, until_s = self._choices.get(topic, (0, 0, now_s))
        if now_s >= until_s:
            led = [each for each in enumerate(self.leaders.get(topic, ())) if each[1] >= 0]
            if not led:
                return None
            outliers = self.outliers(now_s)
            partition, leader = self._random.choice([each for each in led if each[1] not in outliers] or led)
            self._choices[topic] = partition, leader, now_s + self._stick_s
        return partition, leader

    def note_sent(self, broker: int, now_s: float) -> None:
        self._unanswered[broker][now_s] += 1

    def note_answer(self, broker: int, sent_s: float, now_s: float) -> None:
        unanswered = self._unanswered[broker]
        unanswered[sent_s] -= 1
        if not unanswered[sent_s]:
            del unanswered[sent_s]
            known_s = self._latencies_s.get(broker, now_s - sent_s)
            self._latencies_s[broker] = known_s + _SMOOTHING * (now_s - sent_s - known_s)

    def outliers(self, now_s: float) -> set[int]:
        """One that has rested is judged afresh. A broker that answers nothing shows by how long it has not."""
        for broker in [each for each, until_s in self._rests_until_s.items() if until_s <= now_s]:
            del self._rests_until_s[broker]
            self._latencies_s.pop(broker, None)
        answering = {
            each: latency_s for each, latency_s in self._latencies_s.items() if each not in self._rests_until_s
        }
        for broker, unanswered in self._unanswered.items():
            others_s = [latency_s for each, latency_s in answering.items() if each != broker]
            if others_s and broker not in self._rests_until_s:
                usual_s = statistics.median(others_s)
                own_s = max(answering.get(broker, 0), now_s - next(iter(unanswered), now_s))
                if own_s > max(_OUTLIER_RATIO * usual_s, usual_s + _OUTLIER_MARGIN_S):
                    self._rests_until_s[broker] = now_s + _REST_S
        return set(self._rests_until_s)
