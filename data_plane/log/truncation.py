"""Cuts off the end of a closed log. It blocks, may be repeated, and a crash in it leaves a longer, valid log."""

from dataclasses import dataclass
from pathlib import Path

from data_plane.log.checkpoint_format import decode
from data_plane.log.layout import CHECKPOINT_NAME, SET_ASIDE_SUFFIX, base_offsets_in, discard_segment, segment_path
from data_plane.log.origin import first_origin, save_origin
from data_plane.log.recovery import recover_log
from data_plane.log.scanner import Damage, Landmark, Scanner
from data_plane.log.state import LogState
from headrace_core.disk import Disk, read_file
from headrace_core.errors import CannotStart
from headrace_core.generated.log_pb2 import LogOrigin

_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Cut:
    directory: Path
    offset: int
    within: tuple[Path, Landmark] | None
    """The segment that goes on past `offset`, if any, and a batch in it at or before that."""
    was_served: bool
    """Whether consumers may have been sent records past `offset`."""
    is_for_damage: bool
    origin: LogOrigin | None = None
    """Set if nothing is to stay, and the log begins anew from there."""

    @staticmethod
    def anew(state: LogState, origin: LogOrigin, is_for_damage: bool = False) -> "Cut":
        return Cut(state.directory, 0, None, False, is_for_damage, origin)

    @staticmethod
    def of(state: LogState, offset: int, is_for_damage: bool) -> "Cut":
        if offset < state.start_offset:
            return Cut.anew(state, first_origin(), is_for_damage)
        within = None
        for segment in state.segments:
            if segment.base_offset < offset < segment.end_offset:
                within = segment.path, segment.landmark(offset) or Landmark(0, segment.base_offset)
        return Cut(state.directory, offset, within, offset < state.committed_offset, is_for_damage)


def truncate_log(disk: Disk, cut: Cut, index_interval_bytes: int, now_ms: int) -> LogState:
    """Returns the state that recovery finds afterwards, so producers and epochs are as if the end had never been."""
    directory = cut.directory
    disk.make_directory(directory)
    end_offset, position = (cut.offset, 0) if cut.within is None else _find_boundary(disk, *cut.within, cut.offset)
    _void_checkpoint_past(disk, directory, end_offset)
    for base_offset in reversed(base_offsets_in(disk, directory)):
        if base_offset >= end_offset:
            discard_segment(disk, segment_path(directory, base_offset), SET_ASIDE_SUFFIX if cut.is_for_damage else None)
    disk.sync_directory(directory)
    if cut.origin is not None:
        save_origin(disk, directory, cut.origin)
    if cut.within is not None and position > 0:
        _shorten(disk, cut.within[0], position, cut.was_served)
        # `sendfile` may still be reading the bytes that were cut off, so new ones go to another file.
        disk.open(segment_path(directory, end_offset), create=True)
        disk.sync_directory(directory)
    state = recover_log(disk, directory, index_interval_bytes, now_ms, is_replicated=True)
    if state.end_offset < end_offset and not cut.is_for_damage:
        # The controller may count on this replica for those records. After an unclean restart it counts on none.
        raise CannotStart(f"{directory} has lost records from offset {state.end_offset} on, so restart this broker.")
    return state


def _find_boundary(disk: Disk, path: Path, landmark: Landmark, offset: int) -> tuple[int, int]:
    """The first offset and the position of the batch with `offset`."""
    file = disk.open(path)
    scanner = Scanner(file, landmark, file.size(), _BLOCK_BYTES, may_wait=True)
    try:
        return scanner.seek(offset).base_offset, scanner.position
    except Damage as damage:
        return offset, damage.position


def _void_checkpoint_past(disk: Disk, directory: Path, end_offset: int) -> None:
    path = directory / CHECKPOINT_NAME
    checkpoint = decode(read_file(disk, path), directory) if disk.exists(path) else None
    if checkpoint is not None and checkpoint.end_offset > end_offset:
        disk.remove(path)
        disk.sync_directory(directory)


def _shorten(disk: Disk, path: Path, size: int, was_served: bool) -> None:
    """The kernel zeroes the rest of a truncated page. A follower would notice that, but a consumer might not."""
    file = disk.open(path)
    if not was_served:
        file.truncate(size)
        file.sync()
        return
    draft = path.with_suffix(".tmp")
    copy = disk.open(draft, create=True)
    copy.truncate(0)
    for position in range(0, size, _BLOCK_BYTES):
        copy.write(position, [file.read(position, min(_BLOCK_BYTES, size - position))])
    copy.sync()
    disk.rename(draft, path)
