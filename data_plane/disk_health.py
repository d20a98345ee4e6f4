"""Whether this broker's disk takes writes."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from headrace_core.disk import Disk
from headrace_core.tasks import finish_in_thread

_PROBE_INTERVAL_S = 1.0
_PROBE_BYTES = 4 << 20  # Room for a few of the largest usual batches, so that the next write does not fail again.

log = logging.getLogger(__name__)


class DiskHealth:
    """One failed write or sync fails the disk, until a file of some size can be written and synced."""

    def __init__(self, disk: Disk, probe_path: Path, on_change: Callable[[bool], None]) -> None:
        self.has_failed = False
        self._disk = disk
        self._probe_path = probe_path
        self._on_change = on_change
        self._failure = asyncio.Event()

    def fail(self, error: BaseException) -> None:
        if not self.has_failed:
            log.error("The disk has failed, so this broker takes no writes until it works again: %s", error)
            self.has_failed = True
            self._failure.set()
            self._on_change(True)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._failure.wait()
            await asyncio.sleep(_PROBE_INTERVAL_S)
            try:
                await finish_in_thread(self._probe)
            except OSError:
                continue
            log.info("The disk works again.")
            self.has_failed = False
            self._failure.clear()
            self._on_change(False)

    def _probe(self) -> None:
        try:
            file = self._disk.open(self._probe_path, create=True)
            file.write(0, [bytes(_PROBE_BYTES)])
            file.sync()
        finally:
            self._disk.remove(self._probe_path)
