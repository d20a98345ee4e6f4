"""Samples what each server process holds, and the disk that the cluster takes."""

import contextlib
import os
import time
from collections import defaultdict
from pathlib import Path

import psutil

from tests.history import Anomaly
from tests.soak.chore import Chore
from tests.soak.flatness import FILES, MEMORY, THREADS, course_of

_MAX_DISK_MIB = 1024


class Gauges(Chore):
    """A process that starts again is a new one. Every sample is also a line of `journal`, for a plot."""

    period_s, unit = 5, "samples"

    def __init__(self, cluster, journal):
        super().__init__()
        self.peak_disk_mib = 0
        self._cluster, self._journal = cluster, journal.open("w", buffering=1)
        self._samples = defaultdict(lambda: defaultdict(list))
        self._started_at, self._duration_s = time.monotonic(), 0
        self._first_cpu_s, self._last_cpu_s = {}, {}
        print("seconds", "process", "pid", MEMORY, FILES, THREADS, sep=",", file=self._journal)

    @property
    def cores(self):
        """What the servers took on average."""
        return (sum(self._last_cpu_s.values()) - sum(self._first_cpu_s.values())) / self._duration_s

    def step(self):
        self._duration_s = time.monotonic() - self._started_at
        names = {each.pid: each.name for each in self._cluster.processes}
        for pid in self._cluster.pids:
            with contextlib.suppress(psutil.Error):  # A fault has just ended it.
                process = psutil.Process(pid)
                self._sample(names.get(pid, "up"), process)
                for child in process.children() if pid in names else []:
                    self._sample(f"{names[pid]}'s child", child)
        self.peak_disk_mib = max(self.peak_disk_mib, _bytes_under(self._cluster.directory) >> 20)
        if self.peak_disk_mib > _MAX_DISK_MIB:
            raise Anomaly("growth", f"the cluster takes {self.peak_disk_mib} MiB of disk")
        return 1

    def close(self):
        self._journal.close()

    def courses(self):
        """By name, of each process that was there at the end of the warm-up and at the end of the run."""
        return {
            name: [course_of(resource, samples, self._duration_s) for resource, samples in by_resource.items()]
            for (name, _), by_resource in self._samples.items()
            if by_resource[MEMORY][0][0] <= self._duration_s / 4 and by_resource[MEMORY][-1][0] == self._duration_s
        }

    def _sample(self, name, process):
        values = {MEMORY: process.memory_info().rss / 2**20, FILES: process.num_fds(), THREADS: process.num_threads()}
        self._last_cpu_s[process.pid] = sum(process.cpu_times()[:2])
        if self.done == 0:
            self._first_cpu_s[process.pid] = self._last_cpu_s[process.pid]
        for resource, value in values.items():
            self._samples[name, process.pid][resource].append((self._duration_s, value))
        print(round(self._duration_s), name, process.pid, *map(round, values.values()), sep=",", file=self._journal)


def _bytes_under(directory):
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total
