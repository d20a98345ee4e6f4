"""The controller's saved image, which spares it a replay of the whole journal. It holds nothing that that lacks."""

from pathlib import Path

from headrace_core.checked_file import load_checked, save_checked
from headrace_core.disk import Disk
from headrace_core.generated.metadata_pb2 import MetadataCheckpoint, Snapshot
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.snapshots import restore

FORMAT_VERSION = 1


def load_checkpoint(disk: Disk, path: Path) -> tuple[MetadataImage, int]:
    """The saved image and the Raft index that it covers."""
    content = load_checked(disk, path, FORMAT_VERSION)
    if content is None:
        return MetadataImage(), 0
    checkpoint = MetadataCheckpoint.FromString(content)
    return restore(checkpoint.snapshot), checkpoint.raft_index


def save_checkpoint(disk: Disk, path: Path, snapshot: Snapshot, raft_index: int) -> None:
    checkpoint = MetadataCheckpoint(raft_index=raft_index, snapshot=snapshot)
    save_checked(disk, path, FORMAT_VERSION, checkpoint.SerializeToString())
