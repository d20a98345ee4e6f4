"""Looks into a broker's segment files."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_HEADER = struct.Struct(">qi9xh34xi")  # Base offset, length, attributes, record count.
_BYTES_THROUGH_LENGTH = 12
_CODEC_BITS = 0b111


@dataclass(frozen=True)
class StoredBatch:
    base_offset: int
    codec: int
    record_count: int


def segment_files(directory: Path, topic: str, partition: int = 0) -> list[Path]:
    return sorted(directory.glob(f"**/{topic}-{partition}/*.log"))


def stored_batches(directory: Path, topic: str, partition: int = 0) -> Iterator[StoredBatch]:
    for path in segment_files(directory, topic, partition):
        with path.open("rb") as file:
            while header := file.read(_HEADER.size):
                base_offset, length, attributes, record_count = _HEADER.unpack(header)
                yield StoredBatch(base_offset, attributes & _CODEC_BITS, record_count)
                file.seek(length + _BYTES_THROUGH_LENGTH - _HEADER.size, 1)
