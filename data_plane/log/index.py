"""A segment's sparse index, in Kafka's format: entries of a key and an int32 value, both rising.

| File       | Key                                  | Value                                        |
| .index     | int32: a batch's last offset         | the batch's position                         |
| .timeindex | int64: the greatest timestamp so far | the last offset of the batch that brought it |

Offsets are relative to the segment's base offset.
"""

from typing import Final

from crc32c import crc32c
from mypy_extensions import i64

from headrace_core.records.integers import read_int32, read_int64, write_int32, write_int64

OFFSET_ENTRY_BYTES: Final = 8
TIME_ENTRY_BYTES: Final = 12


class Extent:
    """The first `size` bytes of an index file, and their CRC32C."""

    def __init__(self, size: int, crc: int) -> None:
        self.size: Final = size
        self.crc: Final = crc


_NOTHING: Final = Extent(0, 0)


class Index:
    """New entries gather in memory until a checkpoint stores them. Stored entries leave memory when nobody reads them.

    0 ........ unloaded.size ........ stored.size ........ size
      file only           file and `entries`     `entries` only

    Entries are numbered from the first in memory.
    """

    def __init__(self, suffix: str, entry_bytes: int) -> None:
        self.suffix: Final = suffix
        self.entry_bytes: Final[i64] = entry_bytes
        self.entries = bytearray()
        self.unloaded = _NOTHING
        self.stored = _NOTHING
        self.last_key = -1

    @property
    def size(self) -> int:
        return self.unloaded.size + len(self.entries)

    def add(self, key: int, value: int) -> None:
        """Does nothing unless the key is the highest yet."""
        if key <= self.last_key:
            return
        self.last_key = key
        entry = bytearray(self.entry_bytes)
        if self.entry_bytes == OFFSET_ENTRY_BYTES:
            write_int32(entry, 0, key)
        else:
            write_int64(entry, 0, key)
        write_int32(entry, self.entry_bytes - 4, value)
        self.entries += entry

    def key(self, number: i64) -> int:
        at = number * self.entry_bytes
        return read_int32(self.entries, at) if self.entry_bytes == OFFSET_ENTRY_BYTES else read_int64(self.entries, at)

    def value(self, number: i64) -> int:
        return read_int32(self.entries, (number + 1) * self.entry_bytes - 4)

    def last_with_key_up_to(self, key: int) -> int:
        """The number of that entry, or -1 if there is none in memory."""
        return self._search(key, by_key=True)

    def last_with_value_up_to(self, value: int) -> int:
        return self._search(value, by_key=False)

    def _search(self, bound: int, *, by_key: bool) -> int:
        low: i64 = 0
        high: i64 = len(self.entries) // self.entry_bytes
        while low < high:
            middle = (low + high) >> 1
            if (self.key(middle) if by_key else self.value(middle)) <= bound:
                low = middle + 1
            else:
                high = middle
        return low - 1

    def unstored(self) -> tuple[bytes, Extent]:
        """The entries that the file lacks, and what `stored` becomes once it has them."""
        entries = bytes(self.entries[self.stored.size - self.unloaded.size :])
        return entries, Extent(self.size, crc32c(entries, self.stored.crc))

    def unload(self) -> None:
        if self.unloaded.size < self.stored.size:
            self.entries = self.entries[self.stored.size - self.unloaded.size :]
            self.unloaded = self.stored

    def load(self, unloaded_entries: bytes) -> None:
        self.entries = bytearray(unloaded_entries) + self.entries
        self.unloaded = _NOTHING

    def adopt(self, entries: bytes) -> None:
        """Fills an empty index."""
        self.entries = bytearray(entries)
        if entries:
            self.last_key = self.key(len(entries) // self.entry_bytes - 1)

    def repair(self, rebuilt: "Index") -> None:
        """Takes the entries that are not in memory from an index rebuilt from the log, and disowns the file."""
        if self.entries:
            kept = rebuilt.last_with_key_up_to(self.key(0) - 1) + 1
            self.entries = rebuilt.entries[: kept * self.entry_bytes] + self.entries
        else:
            self.entries = rebuilt.entries
            self.last_key = rebuilt.last_key
        self.unloaded = self.stored = _NOTHING
