"""The backup file: the whole metadata log, entry for entry as it was sealed.

HEADBACK | uint16 format version | for each entry: uint32 size, `SealedEntry` | SHA-256 of all before it
"""

import os
import struct
from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO

from google.protobuf.message import DecodeError

from headrace_core.errors import BrokenInvariant
from headrace_core.generated.metadata_pb2 import SealedEntry
from headrace_core.metadata.entries import apply_entry, unseal
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.versions import SUPPORTED

FORMAT_VERSION = 1

_MAGIC = b"HEADBACK"
_HEAD = struct.Struct(">8sH")
_SIZE = struct.Struct(">I")
_DIGEST_BYTES = sha256().digest_size
_READ_BYTES = 1 << 20


class BadBackup(Exception):
    """The message completes "The file ..."."""


class BackupWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = sha256()
        self._write(_HEAD.pack(_MAGIC, FORMAT_VERSION))

    def add(self, entry: bytes) -> None:
        self._write(_SIZE.pack(len(entry)) + entry)

    def finish(self) -> None:
        self._file.write(self._digest.digest())
        self._file.flush()

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)


class Backup:
    """Opening one checks all of it and replays its history. Raises `BadBackup`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = file.seek(0, os.SEEK_END) - _DIGEST_BYTES
        self._check_bytes()
        self.image = MetadataImage()
        self.time_ms = 0
        """Of its last entry."""
        try:
            self._replay()
        except (BrokenInvariant, DecodeError, LookupError, struct.error):  # Here they show bad input, not a bug.
            raise BadBackup(f"holds a history that breaks off after metadata offset {self.image.offset}") from None
        if not self.image.cluster_id:
            raise BadBackup("holds no history")

    def entries(self) -> Iterator[bytes]:
        self._file.seek(_HEAD.size)
        while self._file.tell() < self._end:
            (size,) = _SIZE.unpack(self._file.read(_SIZE.size))
            yield self._file.read(size)

    def _check_bytes(self) -> None:
        self._file.seek(0)
        head = self._file.read(_HEAD.size)
        if len(head) < _HEAD.size or not head.startswith(_MAGIC):
            raise BadBackup("is not a backup of Headrace's metadata")
        if (version := _HEAD.unpack(head)[1]) != FORMAT_VERSION:
            raise BadBackup(f"has format version {version}, and this Headrace reads {FORMAT_VERSION}")
        digest = sha256(head)
        for position in range(_HEAD.size, self._end, _READ_BYTES):
            digest.update(self._file.read(min(_READ_BYTES, self._end - position)))
        if self._file.read() != digest.digest():
            raise BadBackup("is damaged or cut short")

    def _replay(self) -> None:
        sealed = None
        for entry in self.entries():
            sealed = SealedEntry.FromString(entry)
            if sealed.format_version not in SUPPORTED:
                raise BadBackup(f"is of cluster version {sealed.format_version}, which this Headrace does not support")
            self.image, _ = apply_entry(self.image, sealed)
        if sealed is not None:
            self.time_ms = unseal(sealed).envelope.time_ms
