"""Running and metering operating-system processes."""

import ctypes
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from benchmarks.testbed.errors import TestbedError
from headrace.testing.processes import end, is_alive

__all__ = ["cpu_seconds", "end", "is_alive", "run"]


def run(command: Sequence[str | Path], timeout_s: float = 120) -> str:
    """Returns what `command` prints, or fails with its complaint."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout_s)
    if result.returncode != 0:
        line = shlex.join(map(str, command))
        raise TestbedError(f"`{line}` exited with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def cpu_seconds(pids: Iterable[int]) -> float:
    """The user and system time that these processes have used so far, in all of their threads."""
    return sum(map(_cpu_seconds, pids))


def _cpu_seconds(pid: int) -> float:
    if sys.platform != "linux":
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system
    # psutil reads /proc, which counts in ticks of 10 ms. The process's CPU clock counts nanoseconds.
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise TestbedError(f"The CPU clock of process {pid} cannot be read: {os.strerror(error)}.")
    return time.clock_gettime(clock.value)
