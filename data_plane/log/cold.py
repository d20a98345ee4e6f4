"""Reads that wait for the device in a thread, and check the CRC of every batch that they use."""

import asyncio
import errno
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from data_plane.log.index_files import read_index, rebuild_indexes
from data_plane.log.scanner import Damage, Landmark, Scanner
from data_plane.log.segment import Segment
from headrace_core.disk import Disk
from headrace_core.errors import BrokenInvariant, ErrorCode, Refusal

_Result = TypeVar("_Result")

_BLOCK_BYTES = 256 << 10


class ColdReader:
    """Serves one log. Its methods raise `OSError`, or a `Refusal` for damage."""

    def __init__(self, disk: Disk, index_files: asyncio.Lock, on_damage: Callable[[Segment, Damage], None]) -> None:
        self._on_damage = on_damage
        self._disk = disk
        self._index_files = index_files
        self.index_interval_bytes = 0

    async def read(
        self, segment: Segment, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool
    ) -> bytes | None:
        """Stops before a damaged batch, and refuses only if that is the first."""
        batches, damage = await self.scan(
            segment, offset, lambda scanner: scanner.copy(offset, limit_offset, max_bytes, at_least_one)
        )
        if damage is not None:
            self._on_damage(segment, damage)
        return batches or None

    async def scan(self, segment: Segment, offset: int, work: Callable[[Scanner], _Result]) -> _Result:
        """Runs `work` in a thread, on a scanner that stands at or before the batch with `offset`."""
        if segment.landmark(offset) is None:
            await self.load_indexes(segment)
        landmark = segment.landmark(offset)
        if landmark is None:
            raise BrokenInvariant("a loaded index leads to every offset")
        try:
            return await asyncio.get_running_loop().run_in_executor(
                None, self._scan_file, segment.path, landmark, segment.size, work
            )
        except Damage as damage:
            self._on_damage(segment, damage)
            raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"The log is damaged at or after offset {offset}.") from None
        except OSError as error:
            if error.errno in (errno.EIO, errno.ENOENT):
                self._on_damage(segment, Damage(landmark.position, f"cannot be read ({error.strerror})"))
            raise

    def _scan_file(self, path: Path, landmark: Landmark, stop: int, work: Callable[[Scanner], _Result]) -> _Result:
        return work(Scanner(self._disk.open(path), landmark, stop, _BLOCK_BYTES, may_wait=True))

    async def load_indexes(self, segment: Segment) -> None:
        """On return both indexes are wholly in memory, and they stay there until the caller's next `await`."""
        loop = asyncio.get_running_loop()
        while index := next((each for each in (segment.offsets, segment.times) if each.unloaded.size), None):
            segment.was_read = True
            extent = index.unloaded
            path = segment.path.with_suffix(index.suffix)
            entries = await loop.run_in_executor(None, read_index, self._disk, path, extent)
            if index.unloaded is not extent:
                continue
            if entries is not None:
                index.load(entries)
                continue
            async with self._index_files:
                if index.unloaded is extent:
                    await self._repair_indexes(segment)

    async def _repair_indexes(self, segment: Segment) -> None:
        rebuilt = await asyncio.get_running_loop().run_in_executor(
            None, rebuild_indexes, self._disk, segment, segment.size, self.index_interval_bytes
        )
        segment.repair_indexes(rebuilt)
