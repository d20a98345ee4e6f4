"""Finds records by time. The time index and batch headers narrow the search to one batch, whose records are walked."""

from dataclasses import dataclass
from functools import partial

from data_plane.log.cold import ColdReader
from data_plane.log.scanner import Scanner
from data_plane.log.segment import Segment
from headrace_core.records.batch import NO_TIMESTAMP
from headrace_core.records.walk import Records


@dataclass(frozen=True)
class TimestampedOffset:
    timestamp_ms: int
    offset: int
    leader_epoch: int


async def find_timestamp(
    reader: ColdReader, segments: list[Segment], timestamp_ms: int, visible: range
) -> TimestampedOffset | None:
    for segment in _among(segments, visible):
        if segment.max_timestamp < timestamp_ms:
            continue
        await reader.load_indexes(segment)
        number = segment.times.last_with_key_up_to(timestamp_ms - 1)
        offset = max(visible.start, segment.base_offset + (segment.times.value(number) if number >= 0 else 0))
        if found := await reader.scan(segment, offset, partial(_first_at_or_after, timestamp_ms, visible)):
            return found
    return None


async def find_max_timestamp(reader: ColdReader, segments: list[Segment], visible: range) -> TimestampedOffset | None:
    greatest = NO_TIMESTAMP
    for segment in _among(segments, visible):
        if segment.max_timestamp <= greatest:
            continue
        if segment.base_offset < visible.start:  # Its index tells of records that have been deleted.
            offset = visible.start
        elif segment.max_timestamp_offset < visible.stop:
            greatest = segment.max_timestamp
            continue
        else:
            await reader.load_indexes(segment)
            number = segment.times.last_with_value_up_to(visible.stop - 1 - segment.base_offset)
            offset = segment.base_offset + (segment.times.value(number) if number >= 0 else 0)
        greatest = max(greatest, await reader.scan(segment, offset, partial(_greatest, visible)))
    return None if greatest == NO_TIMESTAMP else await find_timestamp(reader, segments, greatest, visible)


def _among(segments: list[Segment], visible: range) -> list[Segment]:
    return [each for each in segments if visible.start < each.records_end_offset and each.base_offset < visible.stop]


def _first_at_or_after(timestamp_ms: int, visible: range, scanner: Scanner) -> TimestampedOffset | None:
    while (header := scanner.header()) and header.last_offset < visible.stop:
        if header.max_timestamp >= timestamp_ms and header.last_offset >= visible.start:
            records = Records(scanner.whole(header))
            while records.advance():
                if records.timestamp >= timestamp_ms and records.offset >= visible.start:
                    return TimestampedOffset(records.timestamp, records.offset, header.leader_epoch)
        scanner.step_over(header)
    return None


def _greatest(visible: range, scanner: Scanner) -> int:
    greatest = NO_TIMESTAMP
    while (header := scanner.header()) and header.last_offset < visible.stop:
        if header.max_timestamp > greatest and header.record_count > 0 and header.base_offset >= visible.start:
            greatest = header.max_timestamp
        elif header.base_offset < visible.start <= header.last_offset:
            records = Records(scanner.whole(header))
            while records.advance():
                greatest = max(greatest, records.timestamp if records.offset >= visible.start else NO_TIMESTAMP)
        scanner.step_over(header)
    return greatest
