"""Removes the files of deleted segments, each once its `file.delete.delay.ms` has passed."""

import asyncio
import heapq
import logging
from functools import partial
from pathlib import Path

from headrace_core.disk import Disk
from headrace_core.tasks import finish_in_thread, wait_at_most

log = logging.getLogger(__name__)


class Trash:
    """Recovery removes whatever a stop leaves behind."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._heap: list[tuple[float, Path]] = []
        self._has_news = asyncio.Event()

    def add(self, path: Path, delay_ms: int) -> None:
        heapq.heappush(self._heap, (asyncio.get_running_loop().time() + delay_ms / 1000, path))
        self._has_news.set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            if not self._heap or self._heap[0][0] > loop.time():
                await wait_at_most(self._has_news, self._heap[0][0] - loop.time() if self._heap else None)
                continue
            _, path = heapq.heappop(self._heap)
            try:
                await finish_in_thread(partial(self._disk.remove, path))
            except OSError as error:
                log.error("Cannot remove %s: %s", path, error)
