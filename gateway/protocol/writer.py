"""Writes Kafka's primitive types into a response frame. `reader` describes their layout."""

import struct
from typing import Final, final

from mypy_extensions import i64

from gateway.protocol.reader import MAX_STRING_BYTES
from headrace_core.buffers import Chunk

_SIZE_PREFIX_BYTES: Final = 4
_MAX_BYTES_COPIED_SINGLY: Final = 32  # Compiled, that is quicker than assigning to a slice.
_FIRST_BUFFER: Final = bytearray(256)


@final
class Writer:
    """Builds one frame. A value that does not fit its type raises, except that a long string is cut short."""

    def __init__(self) -> None:
        # Everything but records goes into one buffer, which is longer than what has been written.
        self._buffer = _FIRST_BUFFER[:]
        self._capacity: i64 = len(self._buffer)
        self._position: i64 = _SIZE_PREFIX_BYTES
        # `_records[n]` belongs at position `_cuts[n]` of the buffer.
        self._records: Final[list[Chunk]] = []
        self._cuts: Final[list[int]] = []
        self._record_bytes: i64 = 0
        self.error_codes: set[int] | None = None
        """Those that have been written, if any."""

    def frame(self) -> list[Chunk]:
        """What has been written, after its size. No chunk is empty, and records are the objects that were given."""
        size = self._position - _SIZE_PREFIX_BYTES + self._record_bytes
        if size > 0x7FFF_FFFF:
            raise _does_not_fit(size, "a frame's size prefix")
        self._put_int32(0, size)
        chunks: list[Chunk] = []
        start = 0
        for index, cut in enumerate(self._cuts):
            chunks.append(self._buffer[start:cut])
            chunks.append(self._records[index])
            start = cut
        if start < self._position:
            chunks.append(self._buffer[start : self._position])
        return chunks

    def boolean(self, value: bool) -> None:
        self._byte(1 if value else 0)

    def int8(self, value: i64) -> None:
        if value < -0x80 or value > 0x7F:
            raise _does_not_fit(value, "an int8")
        self._byte(value & 0xFF)

    def uint16(self, value: i64) -> None:
        if value < 0 or value > 0xFFFF:
            raise _does_not_fit(value, "a uint16")
        at = self._reserve(2)
        self._buffer[at] = value >> 8
        self._buffer[at + 1] = value & 0xFF

    def error_code(self, value: i64) -> None:
        self.int16(value)
        if value != 0:
            if self.error_codes is None:
                self.error_codes = set()
            self.error_codes.add(int(value))

    def int16(self, value: i64) -> None:
        if value < -0x8000 or value > 0x7FFF:
            raise _does_not_fit(value, "an int16")
        self.uint16(value & 0xFFFF)

    def int32(self, value: i64) -> None:
        if value < -0x8000_0000 or value > 0x7FFF_FFFF:
            raise _does_not_fit(value, "an int32")
        self._put_int32(self._reserve(4), value)

    def int64(self, value: i64) -> None:
        high = value >> 32
        if high < -0x8000_0000 or high > 0x7FFF_FFFF:  # Compiled, the conversion to i64 has raised already.
            raise _does_not_fit(value, "an int64")
        at = self._reserve(8)
        self._put_int32(at, high)
        self._put_int32(at + 4, value)

    def float64(self, value: float) -> None:
        self._copy(struct.pack(">d", value))

    def unsigned_varint(self, value: i64) -> None:
        if value < 0 or value > 0xFFFF_FFFF:
            raise _does_not_fit(value, "an unsigned varint")
        while value > 0x7F:
            self._byte(value & 0x7F | 0x80)
            value >>= 7
        self._byte(value)

    def uuid(self, value: bytes) -> None:
        if len(value) != 16:
            raise ValueError(f"a UUID has 16 bytes, not {len(value)}")
        self._copy(value)

    def string(self, value: str | None, flexible: bool) -> None:
        """An error message may quote a name that is itself as long as a string can be, so the excess is dropped."""
        if value is None:
            self._string_length(-1, flexible)
            return
        encoded = value.encode()
        if len(encoded) > MAX_STRING_BYTES:
            encoded = encoded[:MAX_STRING_BYTES].decode(errors="ignore").encode()  # Ends on a whole character.
        self._string_length(len(encoded), flexible)
        self._copy(encoded)

    def blob(self, value: bytes | None, flexible: bool) -> None:
        if value is None:
            self.length(-1, flexible)
        else:
            self.length(len(value), flexible)
            self._copy(value)

    def records(self, value: Chunk | None, flexible: bool) -> None:
        if value is None:
            self.length(-1, flexible)
            return
        size: i64 = len(value)
        self.length(size, flexible)
        if size > 0:
            self._records.append(value)
            self._cuts.append(self._position)
            self._record_bytes += size

    def length(self, value: i64, flexible: bool) -> None:
        """The prefix of an array or of bytes. Null is -1."""
        if flexible:
            self.unsigned_varint(value + 1)
        else:
            self.int32(value)

    def begin_tagged_field(self, tag: i64) -> int:
        """The value follows, and may hold no records. The result is for `end_tagged_field`."""
        self.unsigned_varint(tag)
        return self._position

    def end_tagged_field(self, start: i64) -> None:
        """Puts the value's size in front of it. That moves the value, since a varint's width is not known ahead."""
        value = bytes(self._buffer[start : self._position])
        self._position = start
        self.unsigned_varint(len(value))
        self._copy(value)

    def _reserve(self, size: i64) -> i64:
        """Steps over `size` bytes, for the caller to fill, and returns where they start."""
        at = self._position
        self._position = at + size
        if self._position > self._capacity:
            self._grow()
        return at

    def _grow(self) -> None:
        self._buffer.extend(bytes(2 * self._position - self._capacity))
        self._capacity = len(self._buffer)

    def _byte(self, value: i64) -> None:
        at = self._reserve(1)
        self._buffer[at] = value

    def _put_int32(self, at: i64, value: i64) -> None:
        buffer = self._buffer
        buffer[at] = value >> 24 & 0xFF
        buffer[at + 1] = value >> 16 & 0xFF
        buffer[at + 2] = value >> 8 & 0xFF
        buffer[at + 3] = value & 0xFF

    def _copy(self, value: bytes) -> None:
        at = self._reserve(len(value))
        if len(value) <= _MAX_BYTES_COPIED_SINGLY:
            for byte in value:
                self._buffer[at] = byte
                at += 1
        else:
            self._buffer[at : self._position] = value

    def _string_length(self, size: i64, flexible: bool) -> None:
        if flexible:
            self.unsigned_varint(size + 1)
        else:
            self.int16(size)


def _does_not_fit(value: int, kind: str) -> OverflowError:
    return OverflowError(f"{value} does not fit in {kind}")
