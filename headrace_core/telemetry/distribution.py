"""A histogram of durations that is cheap enough for every request. The SDK's takes microseconds for each value."""

from typing import Final

BOUNDS_S: Final = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0]


class Distribution:
    def __init__(self) -> None:
        self.counts: Final = [0] * (len(BOUNDS_S) + 1)
        self.sum_s = 0.0

    def add(self, duration_s: float) -> None:
        bucket = 0
        while bucket < len(BOUNDS_S) and duration_s > BOUNDS_S[bucket]:
            bucket += 1
        self.counts[bucket] += 1
        self.sum_s += duration_s
