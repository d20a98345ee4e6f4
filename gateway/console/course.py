"""A browser's way through one partition, from either end. No I/O."""

from gateway.console.sieve import Sieve
from gateway.protocol.generated.fetch import PartitionData
from headrace_core.generated.console_pb2 import BrowsedRecord, BrowseRequest

_GROWTH = 8
_MIN_FETCH_BYTES = 16 << 10
_MAX_SHARES_PER_WINDOW = 4


class Course:
    """A log is read only forwards, so the way back goes by windows, each of which counts once it is read to its end.

    They grow until one is about a share of bytes, and so leap over what compaction has removed.
    """

    def __init__(self, request: BrowseRequest, partition: int, stretch: range) -> None:
        self.unread = stretch
        self.found: list[BrowsedRecord] = []
        self.has_advanced = False
        self._request = request
        self._partition = partition
        self._sieve: Sieve | None = None
        self._window_size = 1
        self._bytes_per_offset = 0.0

    def wish(self, share_bytes: int) -> tuple[int, int]:
        """The offset to fetch from next, and how many bytes."""
        if self._sieve is None:
            fitting = int(share_bytes / self._bytes_per_offset) if self._bytes_per_offset else len(self.unread)
            size = self._window_size = max(1, min(self._window_size * _GROWTH, fitting))
            window = self.unread[-size:] if self._request.newest_first else self.unread
            self._sieve = Sieve(self._request, self._partition, window, min(size, self._request.count))
        expected_bytes = round(self._window_size * self._bytes_per_offset)
        return self._sieve.position, min(max(expected_bytes, self._sieve.walked_bytes, _MIN_FETCH_BYTES), share_bytes)

    def take(self, fetched: PartitionData, share_bytes: int) -> bool:
        """Returns whether it had anything new."""
        sieve = self._sieve
        assert sieve is not None  # It has made a wish.
        before = sieve.position
        sieve.take(fetched)
        if sieve.position == before:
            return False
        reached = min(sieve.position, sieve.covered.stop)
        self._bytes_per_offset = sieve.walked_bytes / (reached - sieve.window.start)
        if not self._request.newest_first:
            self._keep(sieve, range(reached, self.unread.stop))
        elif sieve.is_done:
            self._keep(sieve, range(self.unread.start, sieve.covered.start))
        elif sieve.walked_bytes > _MAX_SHARES_PER_WINDOW * share_bytes:
            self._sieve = None  # The next is smaller.
        return True

    def rest_after(self, taken: int) -> range:
        """What remains once so many of those that it has found are shown."""
        if taken == len(self.found):
            return self.unread
        offset = self.found[taken].offset
        return range(self.unread.start, offset + 1) if self._request.newest_first else range(offset, self.unread.stop)

    def _keep(self, sieve: Sieve, unread: range) -> None:
        self.found += sieve.records()
        self.unread, self._sieve, self.has_advanced = unread, None, True
