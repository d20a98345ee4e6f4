"""The walks over a batch's records: the only work that Headrace does per record.

A record is its length, one unused byte, a timestamp delta, an offset delta, a key, a value, a count of headers and
the headers, each a key and a value. Keys and values follow their length, which is -1 for null. Every number is a zigzag
varint.
"""

from typing import Final

from mypy_extensions import i64

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import NO_TIMESTAMP, Batch
from headrace_core.records.compression import expand

# The shift of a varint's last byte. Consumers fail on an int32 of over five bytes. Nine bytes of timestamp delta span
# 146 million years, and keep all arithmetic here within 64 bits.
_INT32_SHIFT: Final = 28
_TIMESTAMP_SHIFT: Final = 56
_BEYOND_ANY_DELTA: Final = 0x7000_0000_0000_0000
_MAX_TIMESTAMP_DELTA: Final = 1 << 61
_MAX_STORED_EXPANSION: Final = 1 << 31  # A stored batch has passed the limit that held when it was produced.
_NULL: Final = 1  # -1 as a varint.
_TRACEPARENT_START: Final = b"\x16traceparent\x6e"  # A header's key, between its length and that of its value.
_TRACEPARENT_START_BYTES: Final = 13
_TRACEPARENT_HEADER_BYTES: Final = 68


def check_layout(
    batch: Batch, max_expanded_bytes: int, max_record_bytes: int, needs_keys: bool
) -> tuple[int, int, bool]:
    """Checks every length, the count and the offset deltas.

    Returns the earliest and the latest timestamp, and whether a record lacks a key that it needs. Records without a
    timestamp count for neither. If none has one, both are NO_TIMESTAMP.
    """
    records = expand(batch, max_expanded_bytes)
    base_timestamp = batch.base_timestamp
    try:
        least, greatest, traced_at, lacks_key = _walk(
            records, batch.record_count, NO_TIMESTAMP - base_timestamp, max_record_bytes, needs_keys
        )
    except IndexError:
        raise _malformed("a record is cut short") from None
    if traced_at > 0:
        value = records[traced_at + _TRACEPARENT_START_BYTES : traced_at + _TRACEPARENT_HEADER_BYTES]
        batch.traceparent = value.decode("latin-1")
    if least > greatest:
        return NO_TIMESTAMP, NO_TIMESTAMP, lacks_key
    return base_timestamp + int(least), base_timestamp + int(greatest), lacks_key


class Records:
    """Stands at one record after another of a stored batch, which has passed `check_layout`."""

    def __init__(self, batch: Batch) -> None:
        self._buffer: Final = expand(batch, _MAX_STORED_EXPANSION)
        self.view: Final = memoryview(self._buffer)
        self._has_log_append_time: Final = batch.has_log_append_time
        self._base_timestamp: Final = batch.max_timestamp if self._has_log_append_time else batch.base_timestamp
        self._base_offset: Final[i64] = batch.base_offset
        self._timestamp_delta: i64 = 0
        self.start: i64 = 0
        self._after_timestamp: i64 = 0
        self._key_start: i64 = 0
        self._key_length: i64 = 0
        self.stop: i64 = 0
        self.offset: i64 = 0

    def advance(self) -> bool:
        """Moves to the next record, if there is one."""
        if self.stop >= len(self._buffer):
            return False
        buffer = self._buffer
        self.start = self.stop
        length, body = _varint(buffer, self.start, _INT32_SHIFT)
        self.stop = body + length
        self._timestamp_delta, self._after_timestamp = _varint(buffer, body + 1, _TIMESTAMP_SHIFT)
        offset_delta, position = _varint(buffer, self._after_timestamp, _INT32_SHIFT)
        self.offset = self._base_offset + offset_delta
        self._key_length, self._key_start = _varint(buffer, position, _INT32_SHIFT)
        return True

    @property
    def timestamp(self) -> int:
        return self._base_timestamp + (0 if self._has_log_append_time else int(self._timestamp_delta))

    @property
    def has_key(self) -> bool:
        return self._key_length >= 0

    @property
    def is_tombstone(self) -> bool:
        return self.has_key and _varint(self._buffer, self._key_start + self._key_length, _INT32_SHIFT)[0] < 0

    def key(self) -> bytes:
        return self._buffer[self._key_start : self._key_start + self._key_length]

    def value(self) -> bytes | None:
        length, start = _varint(self._buffer, self._key_start + max(self._key_length, 0), _INT32_SHIFT)
        return None if length < 0 else self._buffer[start : start + length]

    def rebased(self, base_timestamp: int) -> bytes | None:
        """The record for a batch with another base timestamp. None if it lies absurdly far from that."""
        delta = self.timestamp - base_timestamp
        if abs(delta) > _MAX_TIMESTAMP_DELTA:
            return None
        body = b"\0" + _encode_varint(delta) + self._buffer[self._after_timestamp : self.stop]
        return _encode_varint(len(body)) + body


class Selection:
    """Some records of one batch, in order. Neighbours are kept as one run of bytes."""

    def __init__(self) -> None:
        self.count = 0
        self.max_timestamp: int = NO_TIMESTAMP
        self._runs: Final[list[memoryview]] = []
        self._view = memoryview(b"")
        self._run_start: i64 = 0
        self._run_stop: i64 = -1

    def add(self, records: Records) -> None:
        if records.start != self._run_stop:
            self._runs.append(self._view[self._run_start : self._run_stop])
            self._view, self._run_start = records.view, records.start
        self._run_stop = records.stop
        self.count += 1
        self.max_timestamp = max(self.max_timestamp, records.timestamp)

    def body(self) -> bytes:
        return b"".join([*self._runs, self._view[self._run_start : self._run_stop]])


def _walk(
    buffer: bytes, count: i64, no_timestamp_delta: i64, max_record_bytes: i64, needs_keys: bool
) -> tuple[i64, i64, i64, bool]:
    # The position only rises, so one comparison at a record's end catches any field that ran past it. Until then the
    # walk may raise IndexError.
    position: i64 = 0
    stop: i64 = len(buffer)
    least: i64 = _BEYOND_ANY_DELTA
    greatest: i64 = -_BEYOND_ANY_DELTA
    index: i64 = 0
    traced_at: i64 = 0
    lacks_key = False
    while position < stop:
        length, position = _varint(buffer, position, _INT32_SHIFT)
        record_stop = position + length
        if length > max_record_bytes:
            raise Refusal(ErrorCode.INVALID_RECORD, f"Record {index} is larger than max.decompressed.message.bytes.")
        if buffer[position] >= 0x80:  # kafka-python reads the unused byte as a varint, and would lose its place.
            raise _malformed(f"record {index} has unknown attributes")
        timestamp_delta, position = _varint(buffer, position + 1, _TIMESTAMP_SHIFT)
        offset_delta, position = _varint(buffer, position, _INT32_SHIFT)
        if needs_keys and _varint(buffer, position, _INT32_SHIFT)[0] < 0:
            lacks_key = True
        # A null key and no headers are common, and not calling `_varint` for them saves a sixth of the time.
        position = position + 1 if buffer[position] == _NULL else _skip_field(buffer, position, -1)
        position = _skip_field(buffer, position, -1)
        headers: i64 = 0
        if buffer[position] == 0:
            position += 1
        else:
            headers, position = _varint(buffer, position, _INT32_SHIFT)
        while headers > 0 and position < stop:
            header_start = position
            position = _skip_field(buffer, position, 0)
            position = _skip_field(buffer, position, -1)
            # The last digit of a traceparent is odd if it is sampled.
            may_be_sampled = position - header_start == _TRACEPARENT_HEADER_BYTES and buffer[position - 1] & 1 == 1
            if may_be_sampled and traced_at == 0 and buffer.startswith(_TRACEPARENT_START, header_start):
                traced_at = header_start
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
    return least, greatest, traced_at, lacks_key


def _skip_field(buffer: bytes, position: i64, min_length: i64) -> i64:
    length, position = _varint(buffer, position, _INT32_SHIFT)
    if length >= 0:
        return position + length
    if length < min_length:
        raise _malformed(f"a key or a value has the length {length}")
    return position


def _varint(buffer: bytes, position: i64, max_shift: i64) -> tuple[i64, i64]:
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


def encode_record(offset_delta: int, key: bytes | None, value: bytes | None) -> bytes:
    """With its batch's base timestamp, and no headers."""
    body = b"\0\0" + _encode_varint(offset_delta) + _encode_bytes(key) + _encode_bytes(value) + b"\0"
    return _encode_bytes(body)


def _encode_bytes(content: bytes | None) -> bytes:
    return _encode_varint(-1) if content is None else _encode_varint(len(content)) + content


def _encode_varint(number: int) -> bytes:
    zigzag = number * 2 if number >= 0 else -number * 2 - 1
    encoded = bytearray()
    while zigzag >= 0x80:
        encoded.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    encoded.append(zigzag)
    return bytes(encoded)


def _malformed(reason: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_RECORD, f"The batch is malformed: {reason}.")
