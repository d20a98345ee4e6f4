"""The history in a stopped controller's directory, which is only ever read."""

import os
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path

from google.protobuf.message import DecodeError

from headrace_core.directory import METADATA_DIRECTORY
from headrace_core.disk import File, LocalFile
from headrace_core.generated.metadata_pb2 import SealedEntry
from headrace_core.history.reader import End, History, HistoryUnreadable, parse
from headrace_core.journal import frames

_PAGE_ENTRIES = 2000
_PAGE_BYTES = 1024 * 1024


class DirectoryHistory(History):
    """It ends with what the voter knew to be committed at its last write. A sole voter commits all that it writes."""

    def __init__(self, directory: Path) -> None:
        self._path = (directory / METADATA_DIRECTORY / frames.FILE_NAME).absolute()
        # The frames with live entries. A frame's are live up to the next one's first index, of which there is one more.
        self._positions, self._first_indexes = array("Q"), array("Q")
        with self._opened() as file:
            voter_id, voter_ids = frames.read_preamble(file)
            self._is_sole_voter, end_index = len(voter_ids) == 1, 0
            for header in frames.scan(file, len(frames.encode_preamble(voter_id, voter_ids))):
                self._drop_from(header.first_index)
                if header.entry_count:
                    self._positions.append(header.position)
                    self._first_indexes.append(header.first_index)
                end_index = header.first_index + header.entry_count if self._is_sole_voter else header.commit_index + 1
        self._drop_from(end_index)
        self._first_indexes.append(end_index)

    def end(self) -> End:
        with self._opened() as file:
            for number in reversed(range(len(self._positions))):
                if entries := self._entries_of(file, number):
                    return End(parse(entries[-1]).offset + 1, self._is_sole_voter)
        return End(0, self._is_sole_voter)

    def between(self, start: int, end: int) -> History:
        with self._opened() as file:
            first, stop = self._frame_of(file, start), self._frame_of(file, end) + 1
        narrow = copy(self)
        narrow._positions, narrow._first_indexes = self._positions[first:stop], self._first_indexes[first : stop + 1]
        return narrow

    def page(self, offset: int) -> list[SealedEntry]:
        page: list[SealedEntry] = []
        with self._opened() as file:
            first = self._frame_of(file, offset)
            for number in range(first, len(self._positions)):
                page += self._entries_of(file, number)
                is_full = len(page) >= _PAGE_ENTRIES or self._positions[number] - self._positions[first] > _PAGE_BYTES
                if is_full and page and parse(page[-1]).offset >= offset:
                    break
        return page if page and parse(page[-1]).offset >= offset else []

    def _frame_of(self, file: File, offset: int) -> int:
        """The last frame that begins at or before the offset."""

        def first_offset(number: int) -> int:
            onwards = (entry for each in range(number, len(self._positions)) for entry in self._entries_of(file, each))
            return next((parse(entry).offset for entry in onwards), sys.maxsize)

        return max(0, bisect_right(range(len(self._positions)), offset, key=first_offset) - 1)

    def _entries_of(self, file: File, number: int) -> list[SealedEntry]:
        live = frames.read_entries(file, self._positions[number])
        del live[self._first_indexes[number + 1] - self._first_indexes[number] :]
        return [SealedEntry.FromString(command) for entry in live if (command := entry.command) is not None]

    def _drop_from(self, index: int) -> None:
        while self._first_indexes and self._first_indexes[-1] >= index:
            self._first_indexes.pop()
            self._positions.pop()

    @contextmanager
    def _opened(self) -> Iterator[File]:
        try:
            yield LocalFile(os.open(self._path, os.O_RDONLY))
        except OSError as error:
            raise HistoryUnreadable(f"Cannot read a controller's journal at {self._path}: {error.strerror}.") from None
        except frames.Damage as damage:
            raise HistoryUnreadable(f"The journal {self._path} {damage}.") from None
        except DecodeError:
            raise HistoryUnreadable(f"The journal {self._path} holds something that is not an entry.") from None
