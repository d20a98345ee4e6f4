"""Reads Kafka's primitive types from a request that nobody has vouched for.

Integers are big-endian. In a flexible version a length is an unsigned varint that holds the length plus one, so that
zero is null. In older versions it is an int16 for a string and an int32 otherwise, and null when negative.
"""

import struct
from typing import Final, final

from mypy_extensions import i64

from headrace_core.buffers import Slice

MAX_ELEMENTS: Final = 200_000
"""Array elements and tagged fields in one request. Each can cost a byte to send, and an object or a loop to read."""

MAX_STRING_BYTES: Final = 0x7FFF
"""Kafka holds flexible versions to this limit too, though their length prefix could say more."""


class MalformedRequest(Exception):
    """The bytes are not a request. The rest of the connection cannot be trusted either."""


@final
class Reader:
    """A cursor over one request, without its size prefix. As in Kafka, bytes after the last field are ignored."""

    def __init__(self, frame: Slice) -> None:
        self._frame: Final = frame  # Keeps the pool from reusing the buffer.
        self._buffer: Final = frame.buffer
        self._position: i64 = frame.start
        self._stop: i64 = frame.stop
        self._elements_left: i64 = MAX_ELEMENTS

    def boolean(self) -> bool:
        return self._buffer[self._take(1)] != 0

    def int8(self) -> int:
        value: i64 = self._buffer[self._take(1)]
        return (value ^ 0x80) - 0x80

    def uint16(self) -> int:
        at = self._take(2)
        high: i64 = self._buffer[at]
        low: i64 = self._buffer[at + 1]
        return high << 8 | low

    def int16(self) -> int:
        value: i64 = self.uint16()
        return (value ^ 0x8000) - 0x8000

    def int32(self) -> int:
        return (self._uint32_at(self._take(4)) ^ 0x8000_0000) - 0x8000_0000

    def int64(self) -> int:
        at = self._take(8)
        high = (self._uint32_at(at) ^ 0x8000_0000) - 0x8000_0000
        return high * 0x1_0000_0000 + self._uint32_at(at + 4)

    def float64(self) -> float:
        value: float = struct.unpack_from(">d", self._buffer, self._take(8))[0]
        return value

    def unsigned_varint(self) -> int:
        value: i64 = 0
        shift: i64 = 0
        while True:
            byte: i64 = self._buffer[self._take(1)]
            if shift == 28 and byte > 0x0F:
                raise MalformedRequest("a varint is longer than 32 bits")
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def uuid(self) -> bytes:
        return bytes(self._copy(16))

    def string(self, flexible: bool) -> str:
        value = self.nullable_string(flexible)
        if value is None:
            raise MalformedRequest("a string is null where it may not be")
        return value

    def nullable_string(self, flexible: bool) -> str | None:
        size: i64 = self.unsigned_varint() - 1 if flexible else self.int16()
        if size <= 0:
            return None if size < 0 else ""
        if size > MAX_STRING_BYTES:
            raise MalformedRequest(f"a string of {size} bytes is over the limit of {MAX_STRING_BYTES}")
        try:
            return self._copy(size).decode()
        except UnicodeDecodeError:
            raise MalformedRequest("a string is not valid UTF-8") from None

    def blob(self, flexible: bool) -> bytes:
        value = self.nullable_blob(flexible)
        if value is None:
            raise MalformedRequest("a field of bytes is null where it may not be")
        return value

    def nullable_blob(self, flexible: bool) -> bytes | None:
        size = self._length(flexible)
        return None if size < 0 else bytes(self._copy(size))

    def records(self, flexible: bool) -> Slice:
        value = self.nullable_records(flexible)
        if value is None:
            raise MalformedRequest("records are null where they may not be")
        return value

    def nullable_records(self, flexible: bool) -> Slice | None:
        size = self._length(flexible)
        if size < 0:
            return None
        at = self._take(size)
        return Slice(self._buffer, at, at + size)

    def array_length(self, flexible: bool) -> int:
        count = self.nullable_array_length(flexible)
        if count < 0:
            raise MalformedRequest("an array is null where it may not be")
        return count

    def nullable_array_length(self, flexible: bool) -> int:
        """Negative for a null array."""
        count = self._length(flexible)
        if count > 0:
            self._admit_elements(count)
        return count

    def struct_is_present(self) -> bool:
        """Reads the byte that precedes a nullable struct."""
        return self.int8() >= 0

    def tagged_field_count(self) -> int:
        """Each of the fields that follow is a varint tag, a varint size and a value."""
        count = self.unsigned_varint()
        if count > 0:
            self._admit_elements(count)
        return count

    def begin_tagged_field(self) -> int:
        """Reads the size that follows a tag. The result is for `end_tagged_field`."""
        size: i64 = self.unsigned_varint()
        self._position = self._take(size)
        return self._position + size

    def end_tagged_field(self, stop: int) -> None:
        """Skips whatever was not read of the value."""
        if self._position > stop:
            raise MalformedRequest("a tagged field is longer than its stated size")
        self._position = stop

    def skip_tagged_fields(self) -> None:
        for _ in range(self.tagged_field_count()):
            self.unsigned_varint()
            self._take(self.unsigned_varint())

    def _take(self, size: i64) -> i64:
        """Steps over `size` bytes and returns where they start. The buffer holds other requests beyond `_stop`."""
        at = self._position
        if size > self._stop - at:
            raise _ends_early(size, self._stop - at)
        self._position = at + size
        return at

    def _copy(self, size: i64) -> bytearray:
        at = self._take(size)
        return self._buffer[at : at + size]

    def _uint32_at(self, at: i64) -> i64:
        buffer = self._buffer
        first: i64 = buffer[at]
        second: i64 = buffer[at + 1]
        third: i64 = buffer[at + 2]
        fourth: i64 = buffer[at + 3]
        return first << 24 | second << 16 | third << 8 | fourth

    def _length(self, flexible: bool) -> i64:
        return self.unsigned_varint() - 1 if flexible else self.int32()

    def _admit_elements(self, count: i64) -> None:
        left = self._stop - self._position
        if count > left:  # No element is smaller than a byte.
            raise MalformedRequest(f"{count} elements cannot fit in the {left} bytes that are left")
        if count > self._elements_left:
            raise MalformedRequest(f"the request has more than {MAX_ELEMENTS} array elements and tagged fields")
        self._elements_left -= count


def _ends_early(size: int, left: int) -> MalformedRequest:
    return MalformedRequest(f"the request ends early: a field needs {size} bytes and {left} are left")
