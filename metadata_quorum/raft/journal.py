"""What a voter must not forget: its entries, its term and its vote."""

from array import array
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crc32c import crc32c

from headrace_core.disk import Disk, File, replace_file
from headrace_core.errors import CannotStart, invariant
from headrace_core.journal import frames
from headrace_core.journal.entry import ORIGIN, Entry
from headrace_core.journal.frames import FILE_NAME, NO_VOTE, Damage, Header, Standing
from metadata_quorum.raft.limits import CACHE_BYTES

_ENTRY_OVERHEAD_BYTES = 250  # About what Python spends on a cached entry beside its payload.


class Journal:
    """Changes gather in memory. They are durable after `write` and then `sync`, with no change between the two."""

    def __init__(self, disk: Disk, directory: Path, voter_id: int, voter_ids: Sequence[int]) -> None:
        """Opens or creates the journal, and blocks while it checks all of it."""
        self.term = 0
        self.voted_for: int | None = None
        self.standing = Standing.SURVEYING
        self.commit_index = ORIGIN.raft_index
        """Stored only along with other changes, so after a restart it is a lower bound."""

        # The frames that hold live entries, in order. Each one's entries are live up to the next one's first index.
        self._first_indexes = array("Q")
        self._positions = array("Q")
        self._unwritten: list[Entry] = []
        self._first_unwritten_index = ORIGIN.raft_index + 1
        self._cache = _FrameCache()

        path = directory / FILE_NAME
        preamble = frames.encode_preamble(voter_id, voter_ids)
        self._size = len(preamble)
        try:
            self._file = _open_file(disk, path, preamble)
            _check_owner(self._file, path, voter_id, voter_ids)
            self._recover()
        except Damage as damage:
            raise CannotStart(f"The Raft journal {path} {damage}.") from damage
        except OSError as error:
            raise CannotStart(f"The Raft journal {path} cannot be opened: {error.strerror}.") from error
        self._written_state = self._state()

    @property
    def last_index(self) -> int:
        return self._first_unwritten_index + len(self._unwritten) - 1

    @property
    def last_term(self) -> int:
        return self.entry(self.last_index).term

    def entry(self, index: int) -> Entry:
        invariant(ORIGIN.raft_index <= index <= self.last_index, "only entries that exist are read")
        if index >= self._first_unwritten_index:
            return self._unwritten[index - self._first_unwritten_index]
        if index == ORIGIN.raft_index:
            return ORIGIN
        frame = bisect_right(self._first_indexes, index) - 1
        position = self._positions[frame]
        entries = self._cache.get(position)
        if entries is None:
            entries = frames.read_entries(self._file, position)
            self._cache.put(position, entries)
        return entries[index - self._first_indexes[frame]]

    def entries(self, first_index: int, last_index: int) -> Iterator[Entry]:
        return map(self.entry, range(first_index, last_index + 1))

    def holds(self, index: int, term: int) -> bool:
        return index <= self.last_index and self.entry(index).term == term

    def append(self, entry: Entry) -> None:
        invariant(entry.raft_index == self.last_index + 1, "the journal has no gaps")
        self._unwritten.append(entry)

    def truncate(self, first_removed_index: int) -> None:
        invariant(first_removed_index > self.commit_index, "a committed entry is never removed")
        self._first_unwritten_index = min(self._first_unwritten_index, first_removed_index)
        del self._unwritten[first_removed_index - self._first_unwritten_index :]

    @property
    def dirty(self) -> bool:
        return bool(self._unwritten) or self._state() != self._written_state

    def write(self) -> None:
        """Appends the changes as one frame, so that a crash keeps all of them or none."""
        body = frames.encode_body(self._unwritten)
        header = Header(
            position=self._size,
            body_bytes=len(body),
            body_checksum=crc32c(body),
            first_index=self._first_unwritten_index,
            entry_count=len(self._unwritten),
            commit_index=self.commit_index,
            term=self.term,
            voted_for=NO_VOTE if self.voted_for is None else self.voted_for,
            standing=self.standing,
        )
        self._file.write(header.position, [frames.encode_header(header), body])
        self._index(header)
        if self._unwritten:
            self._cache.put(header.position, self._unwritten)
        self._unwritten = []
        self._advance_past(header)
        self._written_state = self._state()

    def sync(self) -> None:
        """Blocks. It must not be retried: after a failure the kernel may report success for pages that it dropped."""
        self._file.sync()

    def _state(self) -> tuple[int, int | None, Standing, int]:
        return self.term, self.voted_for, self.standing, self.last_index

    def _recover(self) -> None:
        header = None
        for header in frames.scan(self._file, self._size):
            self._index(header)
        if header is not None:
            self._advance_past(header)
            self.commit_index = header.commit_index
            self.term = header.term
            self.voted_for = None if header.voted_for == NO_VOTE else header.voted_for
            self.standing = Standing(header.standing)
        self._file.truncate(self._size)
        self._file.sync()  # A process that was killed may have left its last frame in the page cache only.

    def _index(self, header: Header) -> None:
        while self._first_indexes and self._first_indexes[-1] >= header.first_index:
            self._first_indexes.pop()
            self._positions.pop()
        if header.entry_count:
            self._first_indexes.append(header.first_index)
            self._positions.append(header.position)

    def _advance_past(self, header: Header) -> None:
        self._size = header.end
        self._first_unwritten_index = header.first_index + header.entry_count


class _FrameCache:
    """The entries of the frames used last, by position.

    It keeps two whatever their size, because pysyncobj looks at the last entry between any two that it reads.
    """

    def __init__(self) -> None:
        self._frames: OrderedDict[int, list[Entry]] = OrderedDict()
        self._bytes = 0

    def get(self, position: int) -> list[Entry] | None:
        entries = self._frames.get(position)
        if entries is not None:
            self._frames.move_to_end(position)
        return entries

    def put(self, position: int, entries: list[Entry]) -> None:
        self._frames[position] = entries
        self._bytes += _memory_bytes(entries)
        while self._bytes > CACHE_BYTES and len(self._frames) > 2:
            _, evicted = self._frames.popitem(last=False)
            self._bytes -= _memory_bytes(evicted)


def _memory_bytes(entries: list[Entry]) -> int:
    return sum(len(entry.payload) + _ENTRY_OVERHEAD_BYTES for entry in entries)


def _open_file(disk: Disk, path: Path, preamble: bytes) -> File:
    if not disk.exists(path):
        disk.make_directory(path.parent)
        for ancestor in path.parent.parents:  # Any of them may be new, whoever made it.
            with suppress(PermissionError):  # One that this user cannot read is not new.
                disk.sync_directory(ancestor)
        replace_file(disk, path, preamble)
    disk.sync_directory(path.parent)  # A process that was killed may have left the name unsynced.
    return disk.open(path)


def _check_owner(file: File, path: Path, voter_id: int, voter_ids: Sequence[int]) -> None:
    owner_id, quorum = frames.read_preamble(file)
    if (owner_id, quorum) != (voter_id, sorted(voter_ids)):
        raise CannotStart(
            f"The Raft journal {path} belongs to voter {owner_id} of {quorum}, "
            f"but this process is configured as voter {voter_id} of {sorted(voter_ids)}."
        )
