"""Finds records by time. The time index and batch headers narrow the search to one batch, whose records are walked."""

from dataclasses import dataclass
from functools import partial

from data_plane.log.cold import ColdReader
from data_plane.log.scanner import Scanner
from data_plane.log.segment import Segment
from headrace_core.records.batch import NO_TIMESTAMP
from headrace_core.records.walk import find_record

_MAX_EXPANDED_BYTES = 1 << 31  # A stored batch has already passed the limit that was in force when it was produced.


@dataclass(frozen=True)
class TimestampedOffset:
    timestamp_ms: int
    offset: int
    leader_epoch: int


async def find_timestamp(
    reader: ColdReader, segments: list[Segment], timestamp_ms: int, limit_offset: int
) -> TimestampedOffset | None:
    segment = next((each for each in segments if each.size and each.max_timestamp >= timestamp_ms), None)
    if segment is None or segment.base_offset >= limit_offset:
        return None
    await reader.load_indexes(segment)
    number = segment.times.last_with_key_up_to(timestamp_ms - 1)
    offset = segment.base_offset + (segment.times.value(number) if number >= 0 else 0)
    return await reader.scan(segment, offset, partial(_first_at_or_after, timestamp_ms, limit_offset))


async def find_max_timestamp(
    reader: ColdReader, segments: list[Segment], limit_offset: int
) -> TimestampedOffset | None:
    greatest = NO_TIMESTAMP
    for segment in segments:
        if segment.base_offset >= limit_offset or segment.max_timestamp <= greatest:
            continue
        if segment.max_timestamp_offset < limit_offset:
            greatest = segment.max_timestamp
            continue
        await reader.load_indexes(segment)
        number = segment.times.last_with_value_up_to(limit_offset - 1 - segment.base_offset)
        offset = segment.base_offset + (segment.times.value(number) if number >= 0 else 0)
        greatest = max(greatest, await reader.scan(segment, offset, partial(_greatest_below, limit_offset)))
    return None if greatest == NO_TIMESTAMP else await find_timestamp(reader, segments, greatest, limit_offset)


def _first_at_or_after(timestamp_ms: int, limit_offset: int, scanner: Scanner) -> TimestampedOffset | None:
    while (header := scanner.header()) and header.last_offset < limit_offset:
        if header.max_timestamp >= timestamp_ms:
            found = find_record(scanner.whole(header), timestamp_ms, _MAX_EXPANDED_BYTES)
            if found is not None:
                return TimestampedOffset(*found, header.leader_epoch)
        scanner.step_over(header)
    return None


def _greatest_below(limit_offset: int, scanner: Scanner) -> int:
    greatest = NO_TIMESTAMP
    while (header := scanner.header()) and header.last_offset < limit_offset:
        if header.max_timestamp > greatest:
            greatest = scanner.whole(header).max_timestamp
        scanner.step_over(header)
    return greatest
