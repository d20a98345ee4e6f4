"""Brings a partition's directory to a consistent state after any stop. It blocks, and runs before any reader."""

import logging
from pathlib import Path

from data_plane.log import leftovers
from data_plane.log.checkpoint_format import decode
from data_plane.log.index_files import rebuild_indexes
from data_plane.log.layout import CHECKPOINT_NAME, SET_ASIDE_SUFFIX, base_offsets_in, discard_segment, segment_path
from data_plane.log.origin import load_origin, save_origin, state_at
from data_plane.log.scanner import Damage, Landmark, Scanner
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from headrace_core.disk import Disk, read_file
from headrace_core.dotted import INT64_MAX
from headrace_core.errors import CannotStart
from headrace_core.generated.log_pb2 import LogOrigin

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20


def recover_log(disk: Disk, directory: Path, index_interval_bytes: int, now_ms: int, is_replicated: bool) -> LogState:
    """Only a log that `is_replicated` may lose synced records: it gets them back from its leader."""
    origin = load_origin(disk, directory)
    leftovers.remove_deleted(disk, directory, origin.start_offset)
    state = _recover_segments(disk, directory, origin, index_interval_bytes, now_ms, is_replicated)
    leftovers.finish_swaps(disk, state)
    if state.end_offset < origin.start_offset:  # The start was saved, and the records were not.
        disk.remove(directory / CHECKPOINT_NAME)
        for segment in state.segments:
            discard_segment(disk, segment.path)
        disk.sync_directory(directory)
        state = state_at(origin, directory)
    state.has_lost_start = state.first_offset > origin.start_offset
    state.start_offset = max(origin.start_offset, state.first_offset)
    state.clean_offset = min(origin.clean_offset, state.end_offset)
    if state.clean_offset < origin.clean_offset:  # What is written there next is not clean.
        origin.clean_offset = state.clean_offset
        save_origin(disk, directory, origin)
    state.forget_aborted_before(state.clean_offset)
    return state


def _recover_segments(
    disk: Disk, directory: Path, origin: LogOrigin, index_interval_bytes: int, now_ms: int, is_replicated: bool
) -> LogState:
    base_offsets = base_offsets_in(disk, directory)
    checkpoint_path = directory / CHECKPOINT_NAME
    has_checkpoint = disk.exists(checkpoint_path)
    checkpoint = decode(read_file(disk, checkpoint_path), directory) if has_checkpoint else None
    synced_offset = checkpoint.end_offset if checkpoint else 0
    if checkpoint:
        leftovers.update_checkpoint(disk, checkpoint, origin.start_offset, index_interval_bytes)
    is_outlived = checkpoint is not None and not checkpoint.segments

    if checkpoint and not is_outlived and _matches_files(disk, checkpoint, base_offsets):
        state = checkpoint
        base_offsets = [each for each in base_offsets if not leftovers.is_swapped_out(state, each)]
        for segment in state.segments:
            if not segment.has_swap_mark and not _has_indexes(disk, segment):
                segment.repair_indexes(rebuild_indexes(disk, segment, segment.size, index_interval_bytes))
    else:
        if has_checkpoint and not is_outlived:
            problem = (
                f"promises offsets up to {synced_offset} that the segments lack" if checkpoint else "is damaged or old"
            )
            log.error("%s %s, so the whole log is read.", checkpoint_path, problem)
        state = state_at(origin, directory)
        state.end_offset = base_offsets[0] if base_offsets else origin.start_offset
        if state.end_offset > origin.start_offset:
            state.producers.highest_forgotten_id = INT64_MAX  # Anyone may have written the segments that are gone.

    torn, stranded = _replay_tail(disk, state, base_offsets, index_interval_bytes, now_ms)
    has_lost_synced = bool(stranded) and stranded[0] < synced_offset
    if has_lost_synced and not is_replicated:
        raise CannotStart(
            f"{directory} has lost the synced records from offset {state.end_offset} on, so restore them, or move the "
            f"segments from {segment_path(directory, stranded[0]).name} on away to go on without them."
        )

    # All of this is made durable now. Otherwise a second crash could mix what was cut off with what replaced it.
    for segment, damage in torn:
        log.warning("%s is cut off at offset %d: %s.", segment.path, segment.end_offset, damage)
        file = disk.open(segment.path)
        file.truncate(segment.size)
        file.sync()
    is_checkpoint_void = has_checkpoint and state is not checkpoint
    if is_checkpoint_void:
        disk.remove(checkpoint_path)
    for base_offset in stranded:
        path = segment_path(directory, base_offset)
        fate = "set aside" if has_lost_synced else "removed"
        log.warning("%s is %s, because the records before it were lost.", path, fate)
        discard_segment(disk, path, SET_ASIDE_SUFFIX if has_lost_synced else None)
    if is_checkpoint_void or stranded:
        disk.sync_directory(directory)
    return state


def _matches_files(disk: Disk, checkpoint: LogState, base_offsets: list[int]) -> bool:
    segments = checkpoint.segments
    present = [each for each in base_offsets if not leftovers.is_swapped_out(checkpoint, each)]
    return present[: len(segments)] == [segment.base_offset for segment in segments] and all(
        disk.open(segment.path).size() >= segment.size for segment in segments
    )


def _has_indexes(disk: Disk, segment: Segment) -> bool:
    """Goes by size alone. An index's CRC is checked when it is loaded."""
    try:
        return all(
            disk.open(segment.path.with_suffix(index.suffix)).size() >= index.stored.size
            for index in (segment.offsets, segment.times)
        )
    except FileNotFoundError:
        return False


def _replay_tail(
    disk: Disk, state: LogState, base_offsets: list[int], index_interval_bytes: int, now_ms: int
) -> tuple[list[tuple[Segment, str]], list[int]]:
    """Applies the intact batches after `state`. Returns the segments that end badly, and those that follow a gap."""
    torn = []
    stranded = []
    known = len(state.segments)
    for number in range(max(known - 1, 0), len(base_offsets)):
        if number >= known:
            if base_offsets[number] < state.end_offset:  # It has been swapped out.
                continue
            if base_offsets[number] > state.end_offset:
                stranded.append(base_offsets[number])
                continue
            state.segments.append(state.next_segment())
        segment = state.segments[-1]
        file = disk.open(segment.path)
        scanner = Scanner(file, Landmark(segment.size, segment.end_offset), file.size(), _BLOCK_BYTES, may_wait=True)
        try:
            while header := scanner.header():
                state.apply(scanner.whole(header), index_interval_bytes, now_ms)
                scanner.step_over(header)
        except Damage as damage:
            torn.append((segment, str(damage)))
        segment.forget_all_recent()
    return torn, stranded
