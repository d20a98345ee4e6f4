"""A record batch in Kafka's v2 format, read and patched where it lies."""

from typing import Final

from crc32c import crc32c
from mypy_extensions import i64

from headrace_core.buffers import Slice
from headrace_core.disk import Bytes
from headrace_core.records.integers import read_int16, read_int32, read_int64, read_uint32, write_int32, write_int64

# Where each field of the header starts. The CRC covers everything from the attributes to the end of the batch.
_BASE_OFFSET: Final = 0
_LENGTH: Final = 8
_LEADER_EPOCH: Final = 12
_MAGIC: Final = 16
_CRC: Final = 17
_ATTRIBUTES: Final = 21
_LAST_OFFSET_DELTA: Final = 23
_BASE_TIMESTAMP: Final = 27
_MAX_TIMESTAMP: Final = 35
_PRODUCER_ID: Final = 43
_PRODUCER_EPOCH: Final = 51
_BASE_SEQUENCE: Final = 53
_RECORD_COUNT: Final = 57
HEADER_BYTES: Final = 61

PREFIX_BYTES: Final = 17
"""The start of the header, up to the magic byte. Kafka's older formats share it."""

_CODEC_BITS: Final = 0x07
_LOG_APPEND_TIME_BIT: Final = 0x08
_TRANSACTIONAL_BIT: Final = 0x10
_CONTROL_BIT: Final = 0x20
_DELETE_HORIZON_BIT: Final = 0x40

MAGIC: Final = 2
NO_TIMESTAMP: Final = -1
MAX_SEQUENCE: Final = 0x7FFF_FFFF

UNCOMPRESSED: Final = 0
GZIP: Final = 1
SNAPPY: Final = 2
LZ4: Final = 3
ZSTD: Final = 4


class Batch:
    """A view of one batch. It checks nothing: bytes from a client become a `Batch` through `check_framing`."""

    def __init__(self, data: Slice) -> None:
        self.data: Final = data
        self._buffer: Final = data.buffer
        self._start: Final[i64] = data.start
        self.traceparent = ""
        """The first sampled one in a record's headers, as `check_layout` found it. It may be malformed."""

    @staticmethod
    def filler(base_offset: int, end_offset: int, leader_epoch: int) -> "Batch":
        """An empty batch that stands for offsets whose records are gone, so that a log has no gaps."""
        header = Batch.header(end_offset - base_offset)
        header.set_base_offset(base_offset)
        header.set_leader_epoch(leader_epoch)
        return header.with_records(b"", UNCOMPRESSED, 0, NO_TIMESTAMP, NO_TIMESTAMP, False)

    @staticmethod
    def plain(records: list[bytes], timestamp_ms: int) -> "Batch":
        """As a producer without an id would send these encoded records."""
        header, count = Batch.header(len(records)), len(records)
        header.set_base_offset(0)
        return header.with_records(b"".join(records), UNCOMPRESSED, count, timestamp_ms, timestamp_ms, False)

    @staticmethod
    def header(offsets: int, *, is_marker: bool = False) -> "Batch":
        """Of a new batch that spans so many offsets, for `with_records` to complete."""
        buffer = bytearray(b"\xff" * HEADER_BYTES)  # No timestamps and no producer.
        buffer[_MAGIC] = MAGIC
        buffer[_ATTRIBUTES] = 0
        buffer[_ATTRIBUTES + 1] = _TRANSACTIONAL_BIT | _CONTROL_BIT if is_marker else 0
        write_int32(buffer, _LAST_OFFSET_DELTA, offsets - 1)
        return Batch(Slice(buffer, 0, HEADER_BYTES))

    @property
    def base_offset(self) -> int:
        return read_int64(self._buffer, self._start + _BASE_OFFSET)

    @property
    def size(self) -> int:
        """The bytes of the whole batch, according to its header."""
        return read_int32(self._buffer, self._start + _LENGTH) + _LEADER_EPOCH

    @property
    def leader_epoch(self) -> int:
        return read_int32(self._buffer, self._start + _LEADER_EPOCH)

    @property
    def magic(self) -> int:
        return self._buffer[self._start + _MAGIC]

    @property
    def codec(self) -> int:
        return self._attributes() & _CODEC_BITS

    @property
    def has_log_append_time(self) -> bool:
        """If so, `max_timestamp` is the timestamp of every record."""
        return self._attributes() & _LOG_APPEND_TIME_BIT != 0

    @property
    def is_transactional(self) -> bool:
        return self._attributes() & _TRANSACTIONAL_BIT != 0

    @property
    def is_control(self) -> bool:
        return self._attributes() & _CONTROL_BIT != 0

    @property
    def has_delete_horizon(self) -> bool:
        """If so, `base_timestamp` is the time from which its tombstones may be removed (KIP-534)."""
        return self._attributes() & _DELETE_HORIZON_BIT != 0

    @property
    def is_filler(self) -> bool:
        return self.record_count == 0 and self.producer_id < 0

    @property
    def last_offset_delta(self) -> int:
        return read_int32(self._buffer, self._start + _LAST_OFFSET_DELTA)

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def end_offset(self) -> int:
        """The offset after the last."""
        return self.last_offset + 1

    @property
    def base_timestamp(self) -> int:
        return read_int64(self._buffer, self._start + _BASE_TIMESTAMP)

    @property
    def max_timestamp(self) -> int:
        return read_int64(self._buffer, self._start + _MAX_TIMESTAMP)

    @property
    def producer_id(self) -> int:
        """Negative unless the producer is idempotent."""
        return read_int64(self._buffer, self._start + _PRODUCER_ID)

    @property
    def producer_epoch(self) -> int:
        return read_int16(self._buffer, self._start + _PRODUCER_EPOCH)

    @property
    def base_sequence(self) -> int:
        return read_int32(self._buffer, self._start + _BASE_SEQUENCE)

    @property
    def last_sequence(self) -> int:
        """Sequences wrap around to zero."""
        return (self.base_sequence + self.last_offset_delta) & MAX_SEQUENCE

    @property
    def record_count(self) -> int:
        return read_int32(self._buffer, self._start + _RECORD_COUNT)

    def has_valid_crc(self) -> bool:
        return read_uint32(self._buffer, self._start + _CRC) == self._compute_crc()

    def set_base_offset(self, base_offset: int) -> None:
        write_int64(self._buffer, self._start + _BASE_OFFSET, base_offset)

    def set_leader_epoch(self, leader_epoch: int) -> None:
        write_int32(self._buffer, self._start + _LEADER_EPOCH, leader_epoch)

    def set_producer(self, producer_id: int, epoch: int, base_sequence: int) -> None:
        """It leaves the CRC wrong, for `with_records` to follow."""
        write_int64(self._buffer, self._start + _PRODUCER_ID, producer_id)
        self._buffer[self._start + _PRODUCER_EPOCH] = epoch >> 8 & 0xFF
        self._buffer[self._start + _PRODUCER_EPOCH + 1] = epoch & 0xFF
        write_int32(self._buffer, self._start + _BASE_SEQUENCE, base_sequence)

    def set_max_timestamp(self, timestamp_ms: int, *, log_append_time: bool) -> None:
        """Also writes a new CRC, so the old one must have been checked."""
        flags = self._start + _ATTRIBUTES + 1
        others = self._buffer[flags] & ~_LOG_APPEND_TIME_BIT
        self._buffer[flags] = others | _LOG_APPEND_TIME_BIT if log_append_time else others
        write_int64(self._buffer, self._start + _MAX_TIMESTAMP, timestamp_ms)
        write_int32(self._buffer, self._start + _CRC, self._compute_crc())

    def with_records(
        self, body: Bytes, codec: int, count: int, base_timestamp: int, max_timestamp: int, has_delete_horizon: bool
    ) -> "Batch":
        """A new batch with the same offsets, epoch and producer."""
        buffer = self._buffer[self._start : self._start + HEADER_BYTES]
        buffer += body
        others = buffer[_ATTRIBUTES + 1] & ~(_CODEC_BITS | _DELETE_HORIZON_BIT)
        buffer[_ATTRIBUTES + 1] = others | codec | (_DELETE_HORIZON_BIT if has_delete_horizon else 0)
        write_int32(buffer, _LENGTH, len(buffer) - _LEADER_EPOCH)
        write_int32(buffer, _RECORD_COUNT, count)
        write_int64(buffer, _BASE_TIMESTAMP, base_timestamp)
        batch = Batch(Slice(buffer, 0, len(buffer)))
        batch.set_max_timestamp(max_timestamp, log_append_time=self.has_log_append_time)
        return batch

    def _attributes(self) -> i64:
        return read_int16(self._buffer, self._start + _ATTRIBUTES)

    def _compute_crc(self) -> i64:
        return crc32c(self.data.view[_ATTRIBUTES:])


def split_batches(data: Slice) -> list[Batch]:
    """Of whole batches, end to end."""
    batches: list[Batch] = []
    position = 0
    while position < len(data):
        size = max(HEADER_BYTES, Batch(data.part(position, HEADER_BYTES)).size)  # Damage must not stop the walk.
        batches.append(Batch(data.part(position, size)))
        position += size
    return batches
