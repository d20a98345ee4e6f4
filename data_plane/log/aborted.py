"""A log's index of aborted transactions, which tells a `read_committed` consumer what to pass over.

An entry is four int64: the producer id, the first offset, the offset of the marker, and the first offset of whatever
was still open then. Entries are in the order of their markers.
"""

from struct import Struct
from typing import Final

from headrace_core.records.integers import read_int64

ENTRY: Final = Struct(">qqqq")
_ENTRY_BYTES: Final = 32
_FIRST_OFFSET: Final = 8
_MARKER_OFFSET: Final = 16
_OPEN_OFFSET: Final = 24


class AbortedIndex:
    def __init__(self) -> None:
        self.entries = bytearray()

    def add(self, producer_id: int, first_offset: int, marker_offset: int, open_offset: int) -> None:
        self.entries += ENTRY.pack(producer_id, first_offset, marker_offset, open_offset)

    def reaches(self, offset: int) -> bool:
        """Whether any has its marker there or later."""
        return self._position_of(offset) < len(self.entries)

    def overlapping(self, start_offset: int, end_offset: int) -> list[int]:
        """Pairs of a producer id and a first offset, in the order of the latter."""
        entries = self.entries
        found: list[tuple[int, int]] = []
        for position in range(self._position_of(start_offset), len(entries), _ENTRY_BYTES):
            first_offset = int(read_int64(entries, position + _FIRST_OFFSET))
            if first_offset < end_offset:
                found.append((first_offset, int(read_int64(entries, position))))
            if read_int64(entries, position + _OPEN_OFFSET) >= end_offset:  # No later one began early enough.
                break
        return [number for first_offset, producer_id in sorted(found) for number in (producer_id, first_offset)]

    def forget_before(self, offset: int) -> None:
        """Their records must be gone for good."""
        if (position := self._position_of(offset)) > 0:
            self.entries = self.entries[position:]

    def _position_of(self, offset: int) -> int:
        """Of the first entry whose marker is at `offset` or later."""
        low = 0
        high = len(self.entries) // _ENTRY_BYTES
        while low < high:
            middle = (low + high) >> 1
            if read_int64(self.entries, middle * _ENTRY_BYTES + _MARKER_OFFSET) < offset:
                low = middle + 1
            else:
                high = middle
        return low * _ENTRY_BYTES
