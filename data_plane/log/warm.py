"""Reads that run on the event loop: they find a range of whole batches in the page cache, and touch no record."""

from typing import Final

from data_plane.log.scanner import Damage, Scanner, Wanted, WouldBlock
from data_plane.log.segment import Segment, last_up_to
from headrace_core.buffers import FileRange
from headrace_core.disk import File

_HEADERS_BLOCK_BYTES: Final = 4096 + 128  # Every header from one index entry to the next, at the default interval.
_SURELY_CACHED_BYTES: Final = 16 << 20  # Of recent batches, counted from the end of the segment.
_PROBE_INTERVAL_BYTES: Final = 512 << 10


class LogRange(FileRange):
    """Whole batches, and the offset that follows them."""

    def __init__(self, file: File, position: int, size: int, end_offset: int) -> None:
        super().__init__(file, position, size)
        self.end_offset: Final = end_offset


def find_range(segment: Segment, file: File, wanted: Wanted) -> LogRange | None:
    """Raises `WouldBlock` if anything needed is not in memory, or looks damaged."""
    is_recent = wanted.offset >= segment.recent_offsets[0]
    if is_recent:
        start, stop, end_offset = _among_recent(segment, wanted)
    else:
        try:
            start, stop, end_offset = _through_index(segment, file, wanted)
        except Damage:
            raise WouldBlock from None
    if stop <= start:
        return None
    if not is_recent or segment.size - start > _SURELY_CACHED_BYTES:
        _probe(file, start, stop)
    return LogRange(file, start, stop - start, end_offset)


def _among_recent(segment: Segment, wanted: Wanted) -> tuple[int, int, int]:
    positions = segment.recent_positions
    first = last_up_to(segment.recent_offsets, wanted.offset)
    start = positions[first]
    last = last_up_to(segment.recent_offsets, wanted.limit_offset)
    if last > first and positions[last] - start > wanted.max_bytes:
        last = max(last_up_to(positions, start + wanted.max_bytes), first + 1 if wanted.at_least_one else first)
    return start, positions[last], segment.recent_offsets[last]


def _through_index(segment: Segment, file: File, wanted: Wanted) -> tuple[int, int, int]:
    landmark = segment.landmark(wanted.offset)
    if landmark is None:
        raise WouldBlock
    scanner = Scanner(file, landmark, segment.size, _HEADERS_BLOCK_BYTES, may_wait=False)
    first = scanner.seek(wanted.offset, wanted.skip_below)
    start = scanner.position
    limit_offset, max_stop = wanted.limit_offset, start + wanted.room_after(first.size)
    if max_stop >= segment.size and limit_offset >= segment.end_offset:
        return start, segment.size, segment.end_offset

    index = segment.offsets
    number = min(index.last_with_value_up_to(max_stop), index.last_with_key_up_to(limit_offset - segment.base_offset))
    if number >= 0 and index.value(number) > start:
        scanner.jump(segment.indexed_landmark(number))
    while True:
        header = scanner.header()
        if header is None or header.last_offset >= limit_offset or scanner.position + header.size > max_stop:
            return start, scanner.position, segment.end_offset if header is None else header.base_offset
        scanner.step_over(header)


def _probe(file: File, start: int, stop: int) -> None:
    """The kernel reads and evicts neighbouring pages together, so a few bytes stand for the range."""
    position = stop - 1
    while position >= start:
        if not file.is_cached(position):
            raise WouldBlock
        position -= _PROBE_INTERVAL_BYTES
