"""A file that may be done without: `uint32 format version | uint32 CRC32C of the rest | content`."""

import logging
import struct
from pathlib import Path

from crc32c import crc32c

from headrace_core.disk import Disk, read_file, replace_file

_HEAD = struct.Struct(">II")

log = logging.getLogger(__name__)


def load_checked(disk: Disk, path: Path, format_version: int) -> bytes | None:
    """None if the file is missing, damaged or of another version."""
    if not disk.exists(path):
        return None
    whole = read_file(disk, path)
    content = whole[_HEAD.size :]
    if not whole.startswith(_HEAD.pack(format_version, crc32c(content))):
        log.warning("%s cannot be read, and is passed over.", path)
        return None
    return content


def save_checked(disk: Disk, path: Path, format_version: int, content: bytes) -> None:
    replace_file(disk, path, _HEAD.pack(format_version, crc32c(content)) + content)
