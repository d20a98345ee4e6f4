"""The rule by which a process's use of a resource is flat.

The first quarter of a run is warm-up. The median of the last quarter may exceed that of the second by an allowance.
A median ignores the bursts that faults bring, and a steady leak shows as what it takes in half of the run.
Threads go by each quarter's least, since the libraries' pools swell by a third and shrink again for minutes at a time.
"""

from dataclasses import dataclass
from statistics import median

MEMORY, FILES, THREADS = "resident MiB", "open files", "threads"
_ALLOWANCES = {MEMORY: 10, FILES: 40, THREADS: 2}  # Under this load, open files swing by 100.
_MIN_SAMPLES = 5


@dataclass(frozen=True)
class Course:
    resource: str
    levels: tuple[float, ...]
    """Of the second, third and last quarter."""
    peak: float

    @property
    def is_flat(self):
        return self.levels[-1] - self.levels[0] <= _ALLOWANCES[self.resource]

    def __str__(self):
        verdict = "flat" if self.is_flat else f"GROWS by more than {_ALLOWANCES[self.resource]}"
        levels = " ".join(f"{each:7.1f}" for each in self.levels)
        return f"{self.resource:<12} {levels}   peak {self.peak:7.1f}   {verdict}"


def course_of(resource, samples, duration_s):
    """`samples` are pairs of a time and a value. None unless they cover every quarter after the warm-up."""
    quarters = [[value for at_s, value in samples if int(4 * at_s / duration_s) == number] for number in (1, 2, 3)]
    if min(map(len, quarters)) < _MIN_SAMPLES:
        return None
    level_of = min if resource == THREADS else median
    return Course(resource, tuple(map(level_of, quarters)), max(value for _, value in samples))
