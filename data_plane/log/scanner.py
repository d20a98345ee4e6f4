"""Steps through the batches of a segment file, trusting nothing that it reads."""

from typing import Final

from headrace_core.buffers import Slice
from headrace_core.disk import File
from headrace_core.records.batch import HEADER_BYTES, MAGIC, Batch


class WouldBlock(Exception):
    """The read cannot be served from memory, so it has to go through a thread."""


class Damage(Exception):
    """No intact batch starts at a position where one should."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(f"the batch at byte {position} {reason}")
        self.position = position


class Landmark:
    """A batch's position and its first offset, or its last. No CRC covers offsets, so a scanner checks them by this."""

    def __init__(self, position: int, offset: int, *, is_last: bool = False) -> None:
        self.position: Final = position
        self.offset: Final = offset
        self.is_last: Final = is_last


class Wanted:
    """Whole batches of one segment, from the one with `offset` on, that lie wholly below `limit_offset`."""

    def __init__(self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool, skips_empty: bool) -> None:
        self.offset: Final = offset
        self.limit_offset: Final = limit_offset
        self.max_bytes: Final = max_bytes
        self.at_least_one: Final = at_least_one
        self.skip_below: Final = limit_offset if skips_empty else 0

    def room_after(self, first_size: int) -> int:
        return max(self.max_bytes, first_size) if self.at_least_one else self.max_bytes


class Scanner:
    """Reads up to `stop`, a block at a time. Unless it `may_wait` for the device, it raises `WouldBlock` instead."""

    def __init__(self, file: File, landmark: Landmark, stop: int, block_bytes: int, *, may_wait: bool) -> None:
        self._file: Final = file
        self._stop: Final = stop
        self._block_bytes: Final = block_bytes
        self._may_wait: Final = may_wait
        self._block = bytearray()
        self._block_position = 0
        self._at = landmark

    @property
    def position(self) -> int:
        return self._at.position

    def jump(self, landmark: Landmark) -> None:
        self._at = landmark

    def header(self) -> Batch | None:
        """The header alone of the batch at `position`, or None at the end."""
        if self.position >= self._stop:
            return None
        header = Batch(self._read(HEADER_BYTES))
        if header.magic != MAGIC or header.size < HEADER_BYTES or header.last_offset_delta < 0:
            raise Damage(self.position, "has no valid header")
        if header.size > self._stop - self.position:
            raise Damage(self.position, "is cut short")
        offset = header.last_offset if self._at.is_last else header.base_offset
        if offset != self._at.offset:
            raise Damage(self.position, f"has offset {offset} in place of {self._at.offset}")
        return header

    def whole(self, header: Batch) -> Batch:
        """All of the batch at `position`, with its CRC checked."""
        batch = Batch(self._read(header.size))
        if not batch.has_valid_crc():
            raise Damage(self.position, "does not match its CRC")
        return batch

    def step_over(self, header: Batch) -> None:
        self._at = Landmark(self.position + header.size, header.end_offset)

    def seek(self, offset: int, skip_below: int = 0) -> Batch:
        """Moves on to the batch with `offset`, which must be in the segment, and returns its header.

        It goes on past empty batches, as long as another batch starts below `skip_below` in this segment.
        """
        while True:
            header = self.header()
            if header is None:
                raise Damage(self.position, "is missing")
            is_followed = header.end_offset < skip_below and self.position + header.size < self._stop
            if header.last_offset >= offset and not (is_followed and header.record_count == 0):
                return header
            self.step_over(header)

    def copy(self, wanted: Wanted) -> tuple[bytes, Damage | None]:
        """Checked batches, and any damage that ends them. Raises that if it comes first."""
        first = self.seek(wanted.offset, wanted.skip_below)
        limit_offset, max_stop = wanted.limit_offset, self.position + wanted.room_after(first.size)
        parts: list[memoryview] = []
        header: Batch | None = first
        try:
            while header is not None and header.last_offset < limit_offset and self.position + header.size <= max_stop:
                parts.append(self.whole(header).data.view)
                self.step_over(header)
                header = self.header()
        except Damage as damage:
            if not parts:
                raise
            return b"".join(parts), damage
        return b"".join(parts), None

    def _read(self, size: int) -> Slice:
        start = self.position - self._block_position
        if start < 0 or start + size > len(self._block):
            wanted = min(max(size, self._block_bytes), self._stop - self.position)
            if self._may_wait:
                self._block = bytearray(self._file.read(self.position, wanted))
            else:
                self._block = self._file.read_cached(self.position, wanted)
            self._block_position = self.position
            start = 0
            if len(self._block) < size:
                raise Damage(self.position, "is cut short") if self._may_wait else WouldBlock()
        return Slice(self._block, start, start + size)
