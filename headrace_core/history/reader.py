"""What every source of the history offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from google.protobuf.message import DecodeError

from headrace_core.generated.metadata_pb2 import MetadataEntry, SealedEntry


class HistoryUnreadable(Exception):
    """The message is one sentence for the user."""


class Found(NamedTuple):
    entry: MetadataEntry
    hash: bytes


class End(NamedTuple):
    offset: int
    is_certain: bool
    """Otherwise the quorum may have committed more than this source has heard of."""


class History(ABC):
    """It can be pickled. It checks no hash and no offset, since finding a bad one is for its callers."""

    @abstractmethod
    def end(self) -> End: ...

    @abstractmethod
    def page(self, offset: int) -> list[SealedEntry]:
        """Some entries that begin with the one at `offset`, or a little earlier. None if the log ends before it."""

    def end_offset(self) -> int:
        return self.end().offset

    def between(self, start: int, end: int) -> "History":
        """One that need only serve these offsets, and so may be smaller to send."""
        return self

    def read(self, start: int, end: int) -> Iterator[Found]:
        offset = start
        while offset < end and (page := self.page(offset)):
            wanted, offset = offset, offset + 1
            for sealed in page:
                entry = parse(sealed)
                if wanted <= entry.offset < end:
                    yield Found(entry, sha256(sealed.content).digest())
                offset = max(offset, entry.offset + 1)

    def at(self, offset: int) -> Found | None:
        """None only if the log certainly has no such entry, since a caller may take that for tampering."""
        end = self.end()
        if offset >= end.offset and not end.is_certain:
            raise HistoryUnreadable(
                f"The log ends before offset {offset}, but was not read from a leading controller, "
                "so it may only be behind."
            )
        return next(self.read(offset, offset + 1), None) if 0 <= offset < end.offset else None


def parse(sealed: SealedEntry) -> MetadataEntry:
    try:
        return MetadataEntry.FromString(sealed.content)
    except DecodeError:
        raise HistoryUnreadable("The metadata log holds something that is not an entry.") from None
