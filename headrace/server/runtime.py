"""Sets up the interpreter of a server process: its log, its open files, its allocator and its garbage collector."""

import asyncio
import ctypes
import gc
import logging
import platform
import resource
import sys
from contextlib import suppress

from headrace_core import native
from headrace_core.net.pool import BufferPool
from headrace_core.settings import Settings
from headrace_core.telemetry import logs

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_MAX_MMAP_THRESHOLD_BYTES = 32 << 20  # The most that glibc accepts.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_SPARE_MEMORY_KEPT_S = 10
_GROWTH_PER_SWEEP = 1.125

log = logging.getLogger(__name__)


def prepare(settings: Settings) -> None:
    logs.configure(settings)
    if native.why_interpreted:
        log.warning("The hot modules run uncompiled and several times slower, because %s.", native.why_interpreted)
    if _GLIBC is not None:
        # Otherwise every large buffer is mapped afresh, and faulting its pages in costs more than filling them.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD_BYTES)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_MMAP_THRESHOLD_BYTES)
        # `malloc_trim` leaves the top of a thread's own arena, so each would stay as large as it ever was.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
    _, most_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports no hard limit, and then refuses to lift the soft one altogether.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_open_files, most_open_files))


def settle() -> None:
    """What exists once the process serves is there to stay, so no collection need look at it again.

    A start leaves next to no garbage, and a collection would keep the first client waiting.
    """
    gc.freeze()


class Sweeper:
    """Frees cycles that were long in use, such as a deleted partition's.

    Python looks at old objects in one collection of a hundred, which at a server's threshold can be hours apart.
    Looking stops the process for a time that grows with the heap, so it is done only once the heap has grown.
    """

    def __init__(self) -> None:
        self._least_blocks = sys.getallocatedblocks()

    def sweep_if_grown(self) -> None:
        if self._has_grown():
            gc.collect(1)
        if self._has_grown():
            gc.collect()
            self._least_blocks = sys.getallocatedblocks()

    def _has_grown(self) -> bool:
        blocks = sys.getallocatedblocks()
        self._least_blocks = min(self._least_blocks, blocks)
        return blocks > self._least_blocks * _GROWTH_PER_SWEEP


async def return_spare_memory(pool: BufferPool) -> None:
    """Runs until it is cancelled. Otherwise a process would stay as large as its busiest moment made it."""
    sweeper = Sweeper()
    while True:
        await asyncio.sleep(_SPARE_MEMORY_KEPT_S)
        sweeper.sweep_if_grown()
        pool.shrink()
        if _GLIBC is not None:
            _GLIBC.malloc_trim(0)
