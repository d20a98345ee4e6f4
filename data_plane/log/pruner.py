"""Takes records out of a log: from its front, and by swapping in cleaned segments. No read waits for either."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from data_plane.log.layout import DELETED_SUFFIX, SWAP_MARK_SUFFIX, discard_segment
from data_plane.log.open_files import OpenFiles
from data_plane.log.origin import origin_of, save_origin
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from data_plane.log.upkeep import Upkeep
from headrace_core.disk import Disk, File
from headrace_core.errors import Refusal
from headrace_core.tasks import finish_in_thread

_logger = logging.getLogger(__name__)


class Pruner:
    def __init__(
        self,
        disk: Disk,
        state: LogState,
        files: OpenFiles,
        lock: asyncio.Lock,
        upkeep: Upkeep,
        roll: Callable[[], None],
    ) -> None:
        self.saved_start_offset = state.deleted_offset
        self.delete_delay_ms = 0
        self.on_saved: Callable[[], None] | None = None
        self.saved_clean_offset = state.clean_offset
        self._disk = disk
        self._state = state
        self._files = files
        self._lock = lock  # Held while the log's files change, other than by appends.
        self._upkeep = upkeep
        self._roll = roll

    @property
    def needs_saving(self) -> bool:
        state = self._state
        has_moved = (state.deleted_offset, state.clean_offset) != (self.saved_start_offset, self.saved_clean_offset)
        return not state.is_retired and (has_moved or bool(self._segments_before(state.start_offset)))

    def trim(self, start_offset: int) -> None:
        """Readers see it at once. It must be committed."""
        state = self._state
        if start_offset >= state.start_offset and start_offset > state.deleted_offset:
            state.start_offset, state.has_lost_start = start_offset, False
            self._upkeep.save_soon(self)

    def note_clean(self, clean_offset: int) -> None:
        if clean_offset > self._state.clean_offset:
            self._state.clean_offset = clean_offset
            self._upkeep.save_soon(self)

    async def save(self) -> None:
        """Makes the origin durable, and deletes the segments before the start. A failure is only logged."""
        async with self._lock:
            if not self.needs_saving:
                return
            origin = origin_of(self._state, self._state.deleted_offset, self._state.clean_offset)
            if any(each is self._state.segments[-1] for each in self._segments_before(origin.start_offset)):
                with suppress(Refusal):  # The log has reported it.
                    self._roll()
            try:
                await finish_in_thread(partial(save_origin, self._disk, self._state.directory, origin))
            except OSError as error:
                _logger.error("Cannot save the start of %s: %s", self._state.directory, error)
                await self._delete_before(origin.start_offset, 0)  # A full disk needs the room first.
                return
            self.saved_start_offset, self.saved_clean_offset = origin.start_offset, origin.clean_offset
            await self._delete_before(origin.start_offset, self.delete_delay_ms)
            self._state.forget_aborted_before(origin.clean_offset)
        if self.on_saved is not None:
            self.on_saved()

    async def swap(self, cleaned: Segment, draft: Path) -> None:
        """Puts a synced draft in the place of the closed, checkpointed segments that it spans. Raises `OSError`.

        It does nothing if they are no longer all there. The one rename is the commit: recovery takes a segment that
        starts inside another for a leftover. The mark tells it not to trust the checkpoint about this segment.
        """
        async with self._lock:
            segments = self._state.segments
            replaced = [each for each in segments if cleaned.base_offset <= each.base_offset < cleaned.end_offset]
            if self._state.is_retired or not replaced or replaced[0].base_offset != cleaned.base_offset:
                return
            first = replaced[0]
            held = [await finish_in_thread(partial(self._mark, first.path))]
            first.held_file, first.revision = held[0], first.revision + 1
            await finish_in_thread(partial(self._disk.rename, draft, first.path))

            cleaned.written_ms = max(each.written_ms for each in replaced)
            cleaned.has_swap_mark = True
            number = segments.index(first)
            segments[number : number + len(replaced)] = [cleaned]
            for segment in replaced:
                self._drop(segment)
            await finish_in_thread(partial(self._settle, held))
            await self._discard(replaced[1:], self.delete_delay_ms)

    def _segments_before(self, offset: int) -> list[Segment]:
        segments = self._state.segments[: self._state.segment_number(offset) + 1]
        return [each for each in segments if each.size > 0 and each.end_offset <= offset]

    async def _delete_before(self, offset: int, delay_ms: int) -> None:
        """The last segment stays, if only as an empty file, to tell recovery where the log has got to."""
        leading = [each for each in self._segments_before(offset) if each is not self._state.segments[-1]]
        del self._state.segments[: len(leading)]
        for segment in leading:
            self._drop(segment)
        await self._discard(leading, delay_ms)

    def _drop(self, segment: Segment) -> None:
        self._files.close(segment)
        segment.is_dropped, segment.held_file = True, None
        segment.revision += 1

    async def _discard(self, segments: Sequence[Segment], delay_ms: int) -> None:
        """Recovery removes any that this leaves behind."""
        for segment in segments:
            try:
                await finish_in_thread(partial(discard_segment, self._disk, segment.path, DELETED_SUFFIX))
            except OSError as error:
                _logger.error("Cannot delete %s: %s", segment.path, error)
                return
            self._upkeep.trash.add(segment.path.with_suffix(DELETED_SUFFIX), delay_ms)

    def _mark(self, path: Path) -> File:
        self._disk.open(path.with_suffix(SWAP_MARK_SUFFIX), create=True)
        self._disk.sync_directory(path.parent)
        return self._disk.open(path)

    def _settle(self, held: list[File]) -> None:
        self._disk.sync_directory(self._state.directory)
        held.clear()  # Closing a large file that has lost its name takes too long for the loop.
