"""The walk over a batch's records: the only work that Headrace does per record.

A record is its length, one unused byte, a timestamp delta, an offset delta, a key, a value, a count of headers and
the headers, each a key and a value. Keys and values follow their length, which is -1 for null. Every number is a zigzag
varint.
"""

from typing import Final

from mypy_extensions import i64

from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import HEADER_BYTES, NO_TIMESTAMP, UNCOMPRESSED, Batch
from headrace_core.records.compression import expand

# The shift of a varint's last byte. Consumers fail on an int32 of over five bytes. Nine bytes of timestamp delta span
# 146 million years, and keep all arithmetic here within 64 bits.
_INT32_SHIFT: Final = 28
_TIMESTAMP_SHIFT: Final = 56
_BEYOND_ANY_DELTA: Final = 0x7000_0000_0000_0000
_NULL: Final = 1  # -1 as a varint.


def check_layout(batch: Batch, max_expanded_bytes: int) -> tuple[int, int]:
    """Checks every length, the count and the offset deltas, and returns the earliest and the latest timestamp.

    Records without a timestamp count for neither. If none has one, both are NO_TIMESTAMP.
    """
    records = _records_of(batch, max_expanded_bytes)
    base_timestamp = batch.base_timestamp
    try:
        least, greatest = _walk(records, batch.record_count, NO_TIMESTAMP - base_timestamp)
    except IndexError:
        raise _malformed("a record is cut short") from None
    if least > greatest:
        return NO_TIMESTAMP, NO_TIMESTAMP
    return base_timestamp + int(least), base_timestamp + int(greatest)


def find_record(batch: Batch, timestamp_ms: int, max_expanded_bytes: int) -> tuple[int, int] | None:
    """The timestamp and offset of the first record at or after a time, in a batch that has passed `check_layout`."""
    if batch.has_log_append_time:
        return (batch.max_timestamp, batch.base_offset) if batch.max_timestamp >= timestamp_ms else None
    records = _records_of(batch, max_expanded_bytes)
    buffer = records.buffer
    base_timestamp = batch.base_timestamp
    position: i64 = records.start
    for _ in range(batch.record_count):
        length, body = _varint(buffer, position, _INT32_SHIFT)
        timestamp_delta, position = _varint(buffer, body + 1, _TIMESTAMP_SHIFT)
        timestamp = base_timestamp + int(timestamp_delta)
        if timestamp >= timestamp_ms:
            offset_delta, position = _varint(buffer, position, _INT32_SHIFT)
            return timestamp, batch.base_offset + int(offset_delta)
        position = body + length
    return None


def _records_of(batch: Batch, max_expanded_bytes: int) -> Slice:
    if batch.codec != UNCOMPRESSED:
        return expand(batch, max_expanded_bytes)
    data = batch.data
    return Slice(data.buffer, data.start + HEADER_BYTES, data.stop)


def _walk(records: Slice, count: i64, no_timestamp_delta: i64) -> tuple[i64, i64]:
    # The position only rises, so one comparison at a record's end catches any field that ran past it. Until then the
    # walk may read bytes beyond the slice, or raise IndexError beyond the buffer.
    buffer = records.buffer
    position: i64 = records.start
    stop: i64 = records.stop
    least: i64 = _BEYOND_ANY_DELTA
    greatest: i64 = -_BEYOND_ANY_DELTA
    index: i64 = 0
    while position < stop:
        length, position = _varint(buffer, position, _INT32_SHIFT)
        record_stop = position + length
        if buffer[position] >= 0x80:  # kafka-python reads the unused byte as a varint, and would lose its place.
            raise _malformed(f"record {index} has unknown attributes")
        timestamp_delta, position = _varint(buffer, position + 1, _TIMESTAMP_SHIFT)
        offset_delta, position = _varint(buffer, position, _INT32_SHIFT)
        # A null key and no headers are common, and not calling `_varint` for them saves a sixth of the time.
        position = position + 1 if buffer[position] == _NULL else _skip_field(buffer, position, -1)
        position = _skip_field(buffer, position, -1)
        headers: i64 = 0
        if buffer[position] == 0:
            position += 1
        else:
            headers, position = _varint(buffer, position, _INT32_SHIFT)
        while headers > 0 and position < stop:
            position = _skip_field(buffer, position, 0)
            position = _skip_field(buffer, position, -1)
            headers -= 1
        if position != record_stop or position > stop or headers != 0:
            raise _malformed(f"the fields of record {index} do not add up to its length")
        if offset_delta != index:
            raise _malformed(f"record {index} has the offset delta {offset_delta}")
        if timestamp_delta != no_timestamp_delta:
            if timestamp_delta < least:
                least = timestamp_delta
            if timestamp_delta > greatest:
                greatest = timestamp_delta
        index += 1
    if index != count:
        raise _malformed(f"it declares {count} records and holds {index}")
    return least, greatest


def _skip_field(buffer: bytearray, position: i64, min_length: i64) -> i64:
    length, position = _varint(buffer, position, _INT32_SHIFT)
    if length >= 0:
        return position + length
    if length < min_length:
        raise _malformed(f"a key or a value has the length {length}")
    return position


def _varint(buffer: bytearray, position: i64, max_shift: i64) -> tuple[i64, i64]:
    """Returns the number and the position after it."""
    byte: i64 = buffer[position]
    zigzag: i64 = byte & 0x7F
    shift: i64 = 0
    while byte >= 0x80:
        shift += 7
        if shift > max_shift:
            raise _malformed("a varint is too long")
        position += 1
        byte = buffer[position]
        zigzag |= (byte & 0x7F) << shift
    return (zigzag >> 1) ^ -(zigzag & 1), position + 1


def _malformed(reason: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_RECORD, f"The batch is malformed: {reason}.")
