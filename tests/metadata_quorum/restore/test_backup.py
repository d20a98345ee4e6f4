import io

import pytest

from headrace_core.errors import CannotStart
from headrace_core.generated.metadata_pb2 import ClusterFormed, Envelope, MetadataRecord, SealedEntry
from headrace_core.metadata.entries import apply_entry, seal
from headrace_core.metadata.image import MetadataImage
from metadata_quorum.restore.backup import Backup, BackupWriter, BadBackup
from metadata_quorum.restore.seeding import Seeding
from tests.simulation.disk import SimulatedDisk
from tests.simulation.machines import DIRECTORY


def history(cluster_id="one"):
    image, entries = MetadataImage(), []
    for records in [MetadataRecord(cluster_formed=ClusterFormed(cluster_id=cluster_id))], [], []:
        entries.append(seal(image, Envelope(time_ms=len(entries)), records))
        image, _ = apply_entry(image, entries[-1])
    return [each.SerializeToString() for each in entries]


def file_of(entries):
    writer = BackupWriter(file := io.BytesIO())
    for entry in entries:
        writer.add(entry)
    writer.finish()
    return file


def test_a_backup_holds_every_entry_as_it_was_sealed():
    backup = Backup(file_of(history()))

    assert (list(backup.entries()), backup.image.offset, backup.time_ms) == (history(), 2, 2)


def test_a_backup_is_refused_wherever_it_is_cut_or_changed():
    whole = file_of(history()).getvalue()

    for position in range(len(whole)):
        changed = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for content in whole[:position], changed, whole + whole[: position + 1]:
            with pytest.raises(BadBackup, match=r"is damaged or cut short|is not a backup|has format version"):
                Backup(io.BytesIO(content))


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ([], "holds no history"),
        (history()[::2], "breaks off after metadata offset 0"),
        ([history()[0], history("two")[1]], "breaks off after metadata offset 0"),
        ([*history(), b"\xff"], "breaks off after metadata offset 2"),
        ([*history(), SealedEntry(format_version=99).SerializeToString()], "is of cluster version 99"),
    ],
)
def test_a_good_checksum_does_not_excuse_a_bad_history(entries, reason):
    with pytest.raises(BadBackup, match=reason):
        Backup(file_of(entries))


def test_another_cluster_s_controller_can_be_replaced_but_never_its_broker():
    disk, one, two = SimulatedDisk(), Backup(file_of(history())), Backup(file_of(history("two")))
    disk.make_directory(DIRECTORY)
    Seeding(disk, DIRECTORY, 1, one, replace=False).perform([1])

    with pytest.raises(CannotStart, match="holds a controller already"):
        Seeding(disk, DIRECTORY, 1, two, replace=False)
    assert Seeding(disk, DIRECTORY, 1, two, replace=True).perform([1]) == DIRECTORY / "metadata.replaced-1"
    disk.make_directory(DIRECTORY / "logs")
    with pytest.raises(CannotStart, match="holds a broker of cluster two, but the backup is of cluster one"):
        Seeding(disk, DIRECTORY, 1, one, replace=True)
