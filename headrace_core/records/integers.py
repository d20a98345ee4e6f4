"""Big-endian integers in a `bytearray`. Compiled, these take a few nanoseconds, where a call to `struct` takes 100.

No step overflows 64 bits, so compiled and interpreted code agree.
"""

from mypy_extensions import i64


def read_int16(buffer: bytearray, at: i64) -> i64:
    high: i64 = buffer[at]
    low: i64 = buffer[at + 1]
    return ((high ^ 0x80) - 0x80) * 0x100 + low


def read_uint32(buffer: bytearray, at: i64) -> i64:
    first: i64 = buffer[at]
    second: i64 = buffer[at + 1]
    third: i64 = buffer[at + 2]
    fourth: i64 = buffer[at + 3]
    return first << 24 | second << 16 | third << 8 | fourth


def read_int32(buffer: bytearray, at: i64) -> i64:
    return (read_uint32(buffer, at) ^ 0x8000_0000) - 0x8000_0000


def read_int64(buffer: bytearray, at: i64) -> i64:
    return read_int32(buffer, at) * 0x1_0000_0000 + read_uint32(buffer, at + 4)


def write_int32(buffer: bytearray, at: i64, value: i64) -> None:
    """Writes the low 32 bits of `value`."""
    buffer[at] = value >> 24 & 0xFF
    buffer[at + 1] = value >> 16 & 0xFF
    buffer[at + 2] = value >> 8 & 0xFF
    buffer[at + 3] = value & 0xFF


def write_int64(buffer: bytearray, at: i64, value: i64) -> None:
    write_int32(buffer, at, value >> 32)
    write_int32(buffer, at + 4, value)
