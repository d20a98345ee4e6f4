"""Reads that wait for the device in a thread, and check the CRC of every batch that they use."""

import asyncio
import errno
from collections.abc import Callable
from typing import TypeVar

from data_plane.log.index_files import read_index, rebuild_indexes
from data_plane.log.scanner import Damage, Landmark, Scanner, Wanted
from data_plane.log.segment import Segment
from headrace_core.disk import Disk
from headrace_core.errors import BrokenInvariant, ErrorCode, Refusal

_Result = TypeVar("_Result")

_BLOCK_BYTES = 256 << 10


class Superseded(Exception):
    """The segment was replaced or deleted during a read, which must start again."""


class ColdReader:
    """Serves one log. Its methods raise `OSError`, `Superseded`, or a `Refusal` for damage."""

    def __init__(self, disk: Disk, index_files: asyncio.Lock, on_damage: Callable[[Segment, Damage], None]) -> None:
        self._on_damage = on_damage
        self._disk = disk
        self._index_files = index_files
        self.index_interval_bytes = 0

    async def read(self, segment: Segment, wanted: Wanted) -> bytes | None:
        """Stops before a damaged batch, and refuses only if that is the first."""
        batches, damage = await self.scan(segment, wanted.offset, lambda scanner: scanner.copy(wanted))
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
            return await self._scan_in_thread(segment, landmark, work)
        except Damage as damage:
            self._on_damage(segment, damage)
            raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"The log is damaged at or after offset {offset}.") from None
        except OSError as error:
            if error.errno in (errno.EIO, errno.ENOENT):
                self._on_damage(segment, Damage(landmark.position, f"cannot be read ({error.strerror})"))
            raise

    async def _scan_in_thread(
        self, segment: Segment, landmark: Landmark, work: Callable[[Scanner], _Result]
    ) -> _Result:
        _check_present(segment)
        revision, held_file, size = segment.revision, segment.held_file, segment.size

        def scan() -> _Result:
            return work(
                Scanner(held_file or self._disk.open(segment.path), landmark, size, _BLOCK_BYTES, may_wait=True)
            )

        try:
            result = await asyncio.get_running_loop().run_in_executor(None, scan)
        except (Damage, OSError):
            if segment.revision == revision:
                raise
        if segment.revision != revision:  # The thread may have opened another file.
            raise Superseded
        return result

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
                _check_present(segment)
                if index.unloaded is extent:
                    await self._repair_indexes(segment)

    async def _repair_indexes(self, segment: Segment) -> None:
        rebuilt = await asyncio.get_running_loop().run_in_executor(
            None, rebuild_indexes, self._disk, segment, segment.size, self.index_interval_bytes
        )
        segment.repair_indexes(rebuilt)


def _check_present(segment: Segment) -> None:
    if segment.is_dropped:
        raise Superseded
