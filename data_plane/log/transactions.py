"""What a log's batches say about transactions: which are open, which were aborted, and so how far it is stable."""

from typing import Final

from data_plane.log.aborted import AbortedIndex

_ALL_STABLE: Final = 1 << 60  # Past any offset, and still a machine word once compiled.


class Transactions:
    def __init__(self) -> None:
        self.open: Final[dict[int, int]] = {}
        """The first offset of each, by producer id. They are in the order of those offsets."""
        self.aborted: Final = AbortedIndex()
        self.unstable_offset: int = _ALL_STABLE
        """Where the earliest begins that is open, or whose marker an election could still take away."""
        self._ending: list[tuple[int, int]] = []  # The first offset and the marker's, of those of the second kind.

    def begin(self, producer_id: int, offset: int) -> None:
        """Does nothing if one is open already."""
        if producer_id not in self.open:
            self.open[producer_id] = offset
            self.unstable_offset = min(self.unstable_offset, offset)

    def end(self, producer_id: int, marker_offset: int, commits: bool) -> None:
        """Does nothing if none is open."""
        first_offset = self.open.pop(producer_id, -1)
        if first_offset >= 0:
            self._ending.append((first_offset, marker_offset))
            if not commits:
                self.aborted.add(producer_id, first_offset, marker_offset, min(self._first_open(), marker_offset + 1))

    def note_committed(self, offset: int) -> None:
        if len(self._ending) > 0 and self._ending[0][1] < offset:
            self._ending = [each for each in self._ending if each[1] >= offset]
            self.unstable_offset = self._first_open()
            for first_offset, _ in self._ending:
                self.unstable_offset = min(self.unstable_offset, first_offset)

    def _first_open(self) -> int:
        for offset in self.open.values():
            return offset
        return _ALL_STABLE
