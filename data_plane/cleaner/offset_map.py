"""The latest offset of each key, in a fixed amount of memory."""

from hashlib import blake2s
from typing import Final

from mypy_extensions import i64

from headrace_core.records.integers import read_int64, write_int64

SLOT_BYTES: Final = 24
ABSENT: Final = -1
FULL: Final = -2
_DIGEST_BYTES: Final = 16


class OffsetMap:
    """Open addressing. A slot is 16 bytes of a key's digest, then its offset plus one, or 0 if the slot is free.

    Two keys with one digest would lose a record, so the digest is cryptographic. Python's own salted hash of it picks
    the slot, so that nobody can choose keys that crowd together.
    """

    def __init__(self, max_bytes: int, load_factor: float, max_keys: int) -> None:
        self._slots: Final[i64] = min(max_bytes // SLOT_BYTES, int(max_keys * 1.5 / load_factor) + 2)
        self._table: Final = bytearray(self._slots * SLOT_BYTES)
        self._room: i64 = max(1, int(int(self._slots) * load_factor))

    def put(self, key: bytes, offset: i64) -> i64:
        """Returns the offset that the key had, or ABSENT, or FULL if there is no room for another key."""
        digest = blake2s(key).digest()
        at = self._find(digest)
        previous = read_int64(self._table, at + _DIGEST_BYTES) - 1
        if previous == ABSENT:
            if self._room == 0:
                return FULL
            self._room -= 1
            index: i64 = 0
            while index < _DIGEST_BYTES:
                self._table[at + index] = digest[index]
                index += 1
        write_int64(self._table, at + _DIGEST_BYTES, offset + 1)
        return previous

    def get(self, key: bytes) -> i64:
        return read_int64(self._table, self._find(blake2s(key).digest()) + _DIGEST_BYTES) - 1

    def _find(self, digest: bytes) -> i64:
        """The position of the digest's slot, or of the free one that it would take."""
        table = self._table
        size = self._slots * SLOT_BYTES
        at = i64(hash(digest)) % self._slots * SLOT_BYTES
        while True:
            index: i64 = 0
            while index < _DIGEST_BYTES and table[at + index] == digest[index]:
                index += 1
            if index == _DIGEST_BYTES or (table[at] == 0 and read_int64(table, at + _DIGEST_BYTES) == 0):
                return at
            at = at + SLOT_BYTES if at + SLOT_BYTES < size else 0
