"""The controller's saved image, which spares it a replay of the whole journal. It holds nothing that that lacks.

Its format version is the newest cluster version that its writer supports, and no other release uses it. An older one
would misread it, and a newer one would miss the fields that the writer did not know and so has dropped.
"""

from pathlib import Path

from headrace_core.checked_file import load_checked, save_checked
from headrace_core.disk import Disk
from headrace_core.generated.metadata_pb2 import MetadataCheckpoint, Snapshot
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.snapshots import restore


def load_checkpoint(disk: Disk, path: Path, format_version: int) -> tuple[MetadataImage, int]:
    """The saved image and the Raft index that it covers."""
    content = load_checked(disk, path, format_version)
    if content is None:
        return MetadataImage(), 0
    checkpoint = MetadataCheckpoint.FromString(content)
    return restore(checkpoint.snapshot), checkpoint.raft_index


def save_checkpoint(disk: Disk, path: Path, format_version: int, snapshot: Snapshot, raft_index: int) -> None:
    checkpoint = MetadataCheckpoint(raft_index=raft_index, snapshot=snapshot)
    save_checked(disk, path, format_version, checkpoint.SerializeToString())
