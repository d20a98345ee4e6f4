"""Takes a checkpoint, so that recovery need not read the batches that are in the log now."""

import asyncio
from pathlib import Path

from data_plane.log.checkpoint_format import encode
from data_plane.log.index import Extent
from data_plane.log.index_files import extend_index
from data_plane.log.layout import CHECKPOINT_NAME, SWAP_MARK_SUFFIX
from data_plane.log.state import LogState
from data_plane.log.syncer import Syncer
from headrace_core.disk import Disk, replace_file
from headrace_core.tasks import finish_in_thread

COMMIT_WAIT_S = 0.1


def needs_checkpoint(state: LogState) -> bool:
    return any(segment.checkpointed_end_offset != segment.end_offset for segment in state.segments)


async def take_checkpoint(disk: Disk, state: LogState, syncer: Syncer, commit_wait_s: float) -> None:
    """Appends go on meanwhile. The caller keeps others from writing the index files. Raises `OSError` or `Refusal`.

    It only syncs if the batches are slow to commit. So truncation seldom cuts into a checkpoint, which would leave it
    the whole log to read.
    """
    end_offset = state.end_offset
    segments = [segment for segment in state.segments if segment.size]
    end_offsets = [segment.end_offset for segment in segments]
    extents: list[tuple[Extent, Extent]] = []
    additions: list[tuple[Path, int, bytes]] = []
    for segment in segments:
        offset_entries, offset_extent = segment.offsets.unstored()
        time_entries, time_extent = segment.times.unstored()
        extents.append((offset_extent, time_extent))
        if segment.checkpointed_end_offset != segment.end_offset:
            for index, entries in ((segment.offsets, offset_entries), (segment.times, time_entries)):
                additions.append((segment.path.with_suffix(index.suffix), index.stored.size, entries))
    content = encode(state, extents)
    marks = [segment.path.with_suffix(SWAP_MARK_SUFFIX) for segment in segments if segment.has_swap_mark]

    def write() -> None:
        for addition in additions:
            extend_index(disk, *addition)
        replace_file(disk, state.directory / CHECKPOINT_NAME, content)
        for mark in marks:
            disk.remove(mark)

    await syncer.wait()  # A checkpoint vouches for its batches, so they reach the device first.
    for _ in range(round(commit_wait_s / COMMIT_WAIT_S)):
        if state.committed_offset < end_offset:
            await asyncio.sleep(COMMIT_WAIT_S)
    if state.committed_offset < end_offset:
        return
    await finish_in_thread(write)
    for segment, segment_end, pair in zip(segments, end_offsets, extents, strict=True):
        segment.checkpointed_end_offset, segment.has_swap_mark = segment_end, False
        segment.offsets.stored, segment.times.stored = pair
