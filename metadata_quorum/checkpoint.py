"""The controller's saved image, which spares it a replay of the whole journal at each start.

The file is `uint32 format version | uint32 CRC32C of the rest | MetadataCheckpoint`. It holds nothing that the journal
lacks, so one that is damaged or of another version is passed over.
"""

import logging
import struct
from pathlib import Path

from crc32c import crc32c

from headrace_core.disk import Disk, read_file, replace_file
from headrace_core.generated.metadata_pb2 import MetadataCheckpoint, Snapshot
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.snapshots import restore

FORMAT_VERSION = 1
_HEAD = struct.Struct(">II")

log = logging.getLogger(__name__)


def load_checkpoint(disk: Disk, path: Path) -> tuple[MetadataImage, int]:
    """The saved image and the Raft index that it covers."""
    if not disk.exists(path):
        return MetadataImage(), 0
    content = read_file(disk, path)
    body = content[_HEAD.size :]
    if not content.startswith(_HEAD.pack(FORMAT_VERSION, crc32c(body))):
        log.warning("The checkpoint %s cannot be read, so the whole journal is replayed.", path)
        return MetadataImage(), 0
    checkpoint = MetadataCheckpoint.FromString(body)
    return restore(checkpoint.snapshot), checkpoint.raft_index


def save_checkpoint(disk: Disk, path: Path, snapshot: Snapshot, raft_index: int) -> None:
    body = MetadataCheckpoint(raft_index=raft_index, snapshot=snapshot).SerializeToString()
    replace_file(disk, path, _HEAD.pack(FORMAT_VERSION, crc32c(body)) + body)
