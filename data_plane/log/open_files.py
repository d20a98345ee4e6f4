"""Bounds the descriptors that segments hold, however many partitions there are."""

from collections import OrderedDict
from typing import Final
from weakref import WeakSet

from data_plane.log.segment import Segment
from headrace_core.disk import Disk, File


class OpenFiles:
    """Keeps the files that were opened last. A hit costs no bookkeeping, and a miss only an `open`."""

    def __init__(self, disk: Disk, capacity: int) -> None:
        self._disk: Final = disk
        self._capacity: Final = capacity
        self._segments: Final[OrderedDict[Segment, None]] = OrderedDict()
        # Files that were let go here but stay open, because a `FileRange` on its way to a consumer pins them.
        self._pinned: Final[WeakSet[File]] = WeakSet()
        self._may_be_pinned = 0  # At least the size of `_pinned`, and cheaper to ask for.

    def file_of(self, segment: Segment, *, create: bool = False) -> File:
        file = segment.file
        if file is None:
            if len(self._segments) >= self._capacity:
                self.close(next(iter(self._segments)))
            file = segment.file = segment.held_file or self._disk.open(segment.path, create=create)
            self._segments[segment] = None
        return file

    def close(self, segment: Segment) -> None:
        if segment.file is not None:
            self._pinned.add(segment.file)
            self._may_be_pinned += 1
            segment.file = None
            del self._segments[segment]

    def may_pin(self) -> bool:
        """False while so many files are pinned that readers should take copies instead."""
        limit = self._capacity // 4
        if self._may_be_pinned > limit:
            self._may_be_pinned = len(self._pinned)
        return self._may_be_pinned <= limit
