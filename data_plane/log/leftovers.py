"""Finishes the deletions and swaps that a stop cut short. It blocks, and is the first step of recovery."""

from itertools import pairwise
from pathlib import Path

from data_plane.log import layout
from data_plane.log.index_files import survey_segment
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from headrace_core.disk import Disk
from headrace_core.dotted import INT32_MAX


def remove_deleted(disk: Disk, directory: Path, start_offset: int) -> None:
    for path in layout.with_suffix_in(disk, directory, layout.DELETED_SUFFIX):
        disk.remove(path)
    for base_offset, next_offset in pairwise(layout.base_offsets_in(disk, directory)):
        segment = Segment(layout.segment_path(directory, base_offset), base_offset)
        if next_offset <= start_offset:  # The next may have been swapped out, so that does not settle it.
            found = survey_segment(disk, segment, disk.open(segment.path).size(), INT32_MAX, 0)
            if found.end_offset <= start_offset:
                layout.discard_segment(disk, segment.path)


def update_checkpoint(disk: Disk, checkpoint: LogState, start_offset: int, index_interval_bytes: int) -> None:
    """Has it list the segments as they are now. Neither deletions nor swaps change its epochs or its producers."""
    segments = checkpoint.segments
    for mark in layout.with_suffix_in(disk, checkpoint.directory, layout.SWAP_MARK_SUFFIX):
        listed = next((each for each in segments if each.path.stem == mark.stem), None)
        if listed is None or not disk.exists(listed.path):
            continue
        size = disk.open(listed.path).size()
        found = survey_segment(disk, listed, size, index_interval_bytes, listed.written_ms)
        replaced = [each for each in segments if found.base_offset <= each.base_offset < found.end_offset]
        if replaced and replaced[-1].end_offset == found.end_offset and found.size == size:
            found.written_ms, found.has_swap_mark = replaced[-1].written_ms, True
            found.forget_all_recent()
            segments[segments.index(listed) : segments.index(replaced[-1]) + 1] = [found]
        else:
            listed.size = size + 1  # The file is damaged, so the checkpoint must not match it.
    while segments and segments[0].end_offset <= start_offset and not disk.exists(segments[0].path):
        del segments[0]


def is_swapped_out(state: LogState, base_offset: int) -> bool:
    """Whether the segment starts inside one of the state's."""
    around = state.segments[state.segment_number(base_offset)] if state.segments else None
    return around is not None and around.base_offset < base_offset < around.end_offset


def finish_swaps(disk: Disk, state: LogState) -> None:
    """For the recovered state, once any checkpoint that it does not rest on is gone."""
    directory = state.directory
    if swapped_out := [each for each in layout.base_offsets_in(disk, directory) if is_swapped_out(state, each)]:
        disk.sync_directory(directory)  # A process may have been killed between the rename and its sync.
        for base_offset in swapped_out:
            layout.discard_segment(disk, layout.segment_path(directory, base_offset))
    needed = {each.path.stem for each in state.segments if each.has_swap_mark}
    for mark in layout.with_suffix_in(disk, directory, layout.SWAP_MARK_SUFFIX):
        if mark.stem not in needed:
            disk.remove(mark)
