"""Picks from fetched batches the records that a browser is to show. No I/O."""

from collections import deque
from collections.abc import Iterator

from gateway.http.reads import sift
from gateway.protocol.generated.fetch import PartitionData
from headrace_core.buffers import Slice, join_chunks
from headrace_core.generated.console_pb2 import BrowsedHeader, BrowsedRecord, BrowseRequest, Excerpt
from headrace_core.records.batch import split_batches
from headrace_core.records.walk import Records

_MAX_HEADERS = 50


class Sieve:
    """Goes once through a window of one partition's offsets, and keeps the first or the last few matches."""

    def __init__(self, request: BrowseRequest, partition: int, window: range, max_kept: int) -> None:
        self.window = window
        self.position = window.start
        self.covered = window
        """The part of the window of which every match is kept."""
        self.walked_bytes = 0
        self._request = request
        self._partition = partition
        self._max_kept = max_kept
        self._needle = request.search.encode().lower()
        self._kept = deque[tuple[int, int, bytes]]()

    @property
    def is_done(self) -> bool:
        return self.position >= self.covered.stop

    def take(self, found: PartitionData) -> None:
        batches = split_batches(Slice.copy_of(join_chunks([found.records or b""])))
        for batch, is_visible in sift(batches, found.aborted_transactions or []):
            if self.is_done:
                return
            records = Records(batch) if is_visible else None
            self.walked_bytes += 0 if is_visible else len(batch.data)
            while records is not None and records.advance() and records.offset < self.covered.stop:
                if records.offset >= self.position:
                    self._consider(records)
            self.position = max(self.position, batch.end_offset)

    def records(self) -> list[BrowsedRecord]:
        """In the order that was asked for."""
        kept = reversed(self._kept) if self._request.newest_first else self._kept
        return [self._shown(*each) for each in kept]

    def _consider(self, records: Records) -> None:
        content = bytes(records.view[records.start : records.stop])
        self.walked_bytes += len(content)
        if self._needle and not self._matches(content):
            return
        self._kept.append((records.offset, records.timestamp, content))
        if not self._request.newest_first and len(self._kept) == self._max_kept:
            self.covered = range(self.covered.start, records.offset + 1)
        elif len(self._kept) > self._max_kept:
            self.covered = range(self._kept.popleft()[0] + 1, self.covered.stop)

    def _matches(self, content: bytes) -> bool:
        """The first test is quick, but also finds the needle in a length or an offset."""
        return self._needle in content.lower() and any(self._needle in (e or b"").lower() for e in _fields(content))

    def _shown(self, offset: int, timestamp_ms: int, content: bytes) -> BrowsedRecord:
        room = self._request.max_field_bytes
        key, value, *rest = _fields(content)
        record = BrowsedRecord(key=_excerpt(key, room), value=_excerpt(value, room), header_count=len(rest) // 2)
        record.partition, record.offset, record.timestamp_ms = self._partition, offset, timestamp_ms
        headers = list(zip(rest[::2], rest[1::2], strict=True))[:_MAX_HEADERS]
        for name, own in headers:
            share = room // (2 * len(headers))
            record.headers.append(BrowsedHeader(name=_excerpt(name, share), value=_excerpt(own, share)))
        return record


def _excerpt(content: bytes | None, max_bytes: int) -> Excerpt | None:
    return None if content is None else Excerpt(start=content[:max_bytes], total_bytes=len(content))


def _fields(record: bytes) -> Iterator[bytes | None]:
    """The key, the value, and then each header's name and value, of a record whose layout has been checked."""
    position = 0

    def number() -> int:
        nonlocal position
        zigzag, shift, byte = 0, 0, 0x80
        while byte >= 0x80:
            byte, position = record[position], position + 1
            zigzag, shift = zigzag | (byte & 0x7F) << shift, shift + 7
        return (zigzag >> 1) ^ -(zigzag & 1)

    def field() -> bytes | None:
        nonlocal position
        if (length := number()) < 0:
            return None
        position += length
        return record[position - length : position]

    for _ in "length", "attributes", "timestamp", "offset":
        number()
    yield field()
    yield field()
    for _ in range(2 * number()):
        yield field()
