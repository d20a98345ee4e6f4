"""The journal's bytes: a preamble, then one frame for each sync. `docs/raft.md` has the layout as a table.

A frame is written only after the one before it was synced. So a crash can tear the last frame alone, and a bad frame
with anything written after it is damage.
"""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from crc32c import crc32c

from headrace_core.disk import File
from headrace_core.journal.entry import Entry

FORMAT_VERSION = 1
FILE_NAME = "raft.journal"

_MAGIC = b"HEADRAFT"
_PREAMBLE = struct.Struct("<8sHiH")  # Magic, format version, voter id, count of voters. Their ids and a CRC follow.
_CHECKSUM = struct.Struct("<I")
_MARKER = b"\xf7FRM"
_FRAME_PREFIX = struct.Struct("<4sI")  # Marker, CRC of the header.
_HEADER = struct.Struct("<QIIQIQQiB")  # The fields of `Header`.
_ENTRY_PREFIX = struct.Struct("<QI")  # Term, size of the payload.
_HEAD_BYTES = _FRAME_PREFIX.size + _HEADER.size
_SCAN_BYTES = 1024 * 1024

NO_VOTE = -1


class Damage(Exception):
    """The file does not hold what was synced to it. The message completes "The journal ..."."""


class Standing(IntEnum):
    """How far a voter that started with an empty journal has come. See `admission`."""

    SURVEYING = 0
    CATCHING_UP = 1
    VOTING = 2


class Header(NamedTuple):
    position: int
    """Of the frame in the file, so that a copy of a frame, inside a command for one, is not taken for a frame."""
    body_bytes: int
    body_checksum: int
    first_index: int
    """The frame replaces all earlier entries from this index on."""
    entry_count: int
    commit_index: int
    term: int
    voted_for: int
    standing: int

    @property
    def end(self) -> int:
        return self.position + _HEAD_BYTES + self.body_bytes


def encode_preamble(voter_id: int, voter_ids: Sequence[int]) -> bytes:
    content = _PREAMBLE.pack(_MAGIC, FORMAT_VERSION, voter_id, len(voter_ids))
    content += struct.pack(f"<{len(voter_ids)}i", *sorted(voter_ids))
    return content + _CHECKSUM.pack(crc32c(content))


def read_preamble(file: File) -> tuple[int, list[int]]:
    """Returns the voter that owns the journal, and all voters."""
    fixed = file.read(0, _PREAMBLE.size)
    if len(fixed) < _PREAMBLE.size or not fixed.startswith(_MAGIC):
        raise Damage("does not begin as a journal does")
    _, version, voter_id, count = _PREAMBLE.unpack(fixed)
    if version != FORMAT_VERSION:
        raise Damage(f"has format version {version}, and this release reads only version {FORMAT_VERSION}")
    ids = struct.Struct(f"<{count}i")
    voter_ids = list(ids.unpack(file.read(_PREAMBLE.size, ids.size).ljust(ids.size)))
    expected = encode_preamble(voter_id, voter_ids)
    if file.read(0, len(expected)) != expected:
        raise Damage("has a damaged preamble")
    return voter_id, voter_ids


def encode_body(entries: Sequence[Entry]) -> bytes:
    return b"".join(_ENTRY_PREFIX.pack(entry.term, len(entry.payload)) + entry.payload for entry in entries)


def encode_header(header: Header) -> bytes:
    fields = _HEADER.pack(*header)
    return _FRAME_PREFIX.pack(_MARKER, crc32c(fields)) + fields


def read_entries(file: File, position: int) -> list[Entry]:
    header = _decode_header(file.read(position, _HEAD_BYTES), position)
    body = file.read(position + _HEAD_BYTES, header.body_bytes) if header else b""
    if header is None or crc32c(body) != header.body_checksum:
        raise _damage_at(position)
    entries = []
    end = 0
    for index in range(header.first_index, header.first_index + header.entry_count):
        term, size = _ENTRY_PREFIX.unpack_from(body, end)
        end += _ENTRY_PREFIX.size + size
        entries.append(Entry(body[end - size : end], index, term))
    return entries


def scan(file: File, position: int) -> Iterator[Header]:
    """Checks the frames from `position` on, and yields their headers. It stops before a torn tail."""
    size = file.size()
    window, start = b"", position
    while position < size:
        if position + _HEAD_BYTES > start + len(window):
            window, start = file.read(position, _SCAN_BYTES), position
        offset = position - start
        header = _decode_header(window[offset : offset + _HEAD_BYTES], position)
        if header is None:
            if _has_header_after(file, position):
                raise _damage_at(position)
            return
        end = header.end
        if end > size:
            return
        if end > start + len(window):
            window, start = file.read(position, max(_SCAN_BYTES, end - position)), position
        if crc32c(window[position - start + _HEAD_BYTES : end - start]) != header.body_checksum:
            if end < size:
                raise _damage_at(position)
            return
        yield header
        position = end


def _decode_header(head: bytes, position: int) -> Header | None:
    fields = head[_FRAME_PREFIX.size :]
    if len(head) < _HEAD_BYTES or _FRAME_PREFIX.unpack_from(head) != (_MARKER, crc32c(fields)):
        return None
    header = Header._make(_HEADER.unpack(fields))
    return header if header.position == position else None


def _has_header_after(file: File, position: int) -> bool:
    for start in range(position + 1, file.size(), _SCAN_BYTES):
        window = file.read(start, _SCAN_BYTES + _HEAD_BYTES)
        offset = -1
        while (offset := window.find(_MARKER, offset + 1)) >= 0:
            if _decode_header(window[offset : offset + _HEAD_BYTES], start + offset):
                return True
    return False


def _damage_at(position: int) -> Damage:
    return Damage(f"is damaged at byte {position}")
