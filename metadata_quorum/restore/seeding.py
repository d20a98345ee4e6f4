"""Makes a stopped voter's directory from a backup. The caller holds the directory's lock."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from headrace_core.directory import DataDirectory
from headrace_core.disk import Disk
from headrace_core.errors import CannotStart
from headrace_core.generated.metadata_pb2 import Caller, Cause, Envelope, MetadataRecord, RestoreBegun
from headrace_core.metadata.entries import seal
from headrace_core.metadata.snapshots import version_finalized
from headrace_core.metadata.versions import version_of_record
from metadata_quorum.raft import seed_journal
from metadata_quorum.restore.backup import Backup

NEEDED_VERSION = version_of_record("restore_begun")


class Seeding:
    """Making one changes nothing, and raises `CannotStart` if the directory holds what `replace` does not give up."""

    def __init__(self, disk: Disk, path: Path, voter_id: int, backup: Backup, *, replace: bool) -> None:
        self._disk = disk
        self._voter_id = voter_id
        self._backup = backup
        self._directory = directory = DataDirectory(disk, path, voter_id)
        self._is_occupied = disk.exists(directory.metadata) and bool(disk.names(directory.metadata))
        # A controller that is started on an empty disk forms a cluster of its own.
        self._is_foreign = directory.cluster_id not in ("", backup.image.cluster_id)
        refuse_foreign_broker(disk, path, voter_id, backup)
        if (self._is_occupied or self._is_foreign) and not replace:
            raise CannotStart(f"The directory {path} holds a controller already; give --replace to set that aside.")

    def perform(self, voter_ids: Sequence[int]) -> Path | None:
        """Returns where the former journal went, if there was one. After a crash it can be repeated."""
        disk, target = self._disk, self._directory.metadata
        draft = target.with_suffix(".restoring")
        disk.remove(draft)
        seed_journal(disk, draft, self._voter_id, voter_ids, _history(self._backup, voter_ids))
        former = None
        if self._is_occupied:
            former = next(path for n in count(1) if not disk.exists(path := target.with_suffix(f".replaced-{n}")))
            disk.rename(target, former)
        if self._is_foreign:
            self._directory.disown()
        self._directory.claim(self._backup.image.cluster_id)
        disk.rename(draft, target)
        disk.sync_directory(target.parent)
        return former


def refuse_foreign_broker(disk: Disk, path: Path, node_id: int, backup: Backup) -> None:
    directory = DataDirectory(disk, path, node_id)
    if directory.cluster_id not in ("", backup.image.cluster_id) and disk.exists(directory.logs):
        raise CannotStart(
            f"The directory {path} holds a broker of cluster {directory.cluster_id}, "
            f"but the backup is of cluster {backup.image.cluster_id}."
        )


def _history(backup: Backup, voter_ids: Sequence[int]) -> Iterator[bytes]:
    """Every voter is seeded by itself and must get the same bytes, so the last entry reads no clock."""
    yield from backup.entries()
    image = backup.image
    if image.pending_restore is None:
        begun = RestoreBegun(backup_offset=image.offset, backup_time_ms=backup.time_ms, voter_ids=sorted(voter_ids))
        records = [version_finalized(NEEDED_VERSION)] if image.cluster_version < NEEDED_VERSION else []
        envelope = Envelope(time_ms=backup.time_ms, caller=Caller(principal="Operator"), cause=Cause.CAUSE_RESTORE)
        yield seal(image, envelope, [*records, MetadataRecord(restore_begun=begun)]).SerializeToString()
