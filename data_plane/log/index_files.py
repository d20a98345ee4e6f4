"""Reads, extends and rebuilds index files. Everything here blocks."""

import logging
from contextlib import suppress
from pathlib import Path

from crc32c import crc32c

from data_plane.log.index import Extent
from data_plane.log.scanner import Damage, Landmark, Scanner
from data_plane.log.segment import Segment
from headrace_core.disk import Disk

log = logging.getLogger(__name__)

_BLOCK_BYTES = 64 << 10


def read_index(disk: Disk, path: Path, extent: Extent) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        entries = disk.open(path).read(0, extent.size)
    except FileNotFoundError:
        return None
    return entries if len(entries) == extent.size and crc32c(entries) == extent.crc else None


def extend_index(disk: Disk, path: Path, position: int, entries: bytes) -> None:
    """Durably makes `entries` the end of the file."""
    file = disk.open(path, create=True)
    file.truncate(position)
    if entries:
        file.write(position, [entries])
        file.sync()


def rebuild_indexes(disk: Disk, segment: Segment, size: int, index_interval_bytes: int) -> Segment:
    log.warning("An index of %s is missing or damaged, and is being rebuilt.", segment.path)
    return survey_segment(disk, segment, size, index_interval_bytes, 0)


def survey_segment(disk: Disk, segment: Segment, size: int, index_interval_bytes: int, now_ms: int) -> Segment:
    """A stand-in for the first `size` bytes of a segment's file, made from the batches' headers."""
    rebuilt = Segment(segment.path, segment.base_offset)
    scanner = Scanner(disk.open(segment.path), Landmark(0, segment.base_offset), size, _BLOCK_BYTES, may_wait=True)
    with suppress(Damage):  # The indexes end there, and a read that gets that far reports it.
        while header := scanner.header():
            rebuilt.add(header, index_interval_bytes, now_ms)
            scanner.step_over(header)
    return rebuilt
