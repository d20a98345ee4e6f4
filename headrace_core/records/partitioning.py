"""The partition that Kafka's Java client chooses for a key."""

from typing import Final

_SEED: Final = 0x9747B28C
_MULTIPLIER: Final = 0x5BD1E995
_32_BITS: Final = 0xFFFF_FFFF


def partition_of(key: bytes, partition_count: int) -> int:
    return (murmur2(key) & 0x7FFF_FFFF) % partition_count


def murmur2(data: bytes) -> int:
    """Austin Appleby's MurmurHash2, with Kafka's seed."""
    whole = len(data) & ~3
    state = _SEED ^ len(data)
    for at in range(0, whole, 4):
        word = _scramble(data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24)
        state = _scramble(state) ^ _scramble(word ^ word >> 24)
    if whole < len(data):
        state = _scramble(state ^ int.from_bytes(data[whole:], "little"))
    state = _scramble(state ^ state >> 13)
    return state ^ state >> 15


def _scramble(number: int) -> int:
    return number * _MULTIPLIER & _32_BITS
