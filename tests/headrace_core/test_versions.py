import pytest

from headrace_core.errors import BrokenInvariant
from headrace_core.generated import controller_pb2, metadata_pb2
from headrace_core.metadata.entries import apply_entry, seal
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.snapshots import version_finalized
from headrace_core.metadata.versions import VERSIONS

FIRST_RECORDS = 14  # By their field numbers.
FIRST_CALLS = 14  # In the order of `controller.proto`.
UPGRADE_CALLS = ["DescribeVersions", "FinalizeVersion"]


def test_every_record_and_call_since_the_first_version_is_in_the_table():
    records = [each.name for each in metadata_pb2.MetadataRecord.DESCRIPTOR.fields if each.number > FIRST_RECORDS]
    calls = [each.name for each in controller_pb2.DESCRIPTOR.services_by_name["ControllerService"].methods]

    assert sorted(records) == sorted(record for each in VERSIONS.values() for record in each.records)
    gated = [call.path.rpartition("/")[2] for each in VERSIONS.values() for call in each.calls]
    assert sorted(calls[FIRST_CALLS:]) == sorted(gated + UPGRADE_CALLS)


def test_entries_have_the_format_of_the_cluster_version_from_the_one_that_finalizes_it():
    image, formats = MetadataImage(), []
    for records in [], [version_finalized(2)], []:
        sealed = seal(image, metadata_pb2.Envelope(), records)
        image, _ = apply_entry(image, sealed)
        formats.append(sealed.format_version)

    assert formats == [1, 2, 2]


@pytest.mark.parametrize("kind", VERSIONS[2].records + VERSIONS[3].records)
def test_no_record_is_sealed_before_its_version(kind):
    with pytest.raises(BrokenInvariant):
        seal(MetadataImage(), metadata_pb2.Envelope(), [metadata_pb2.MetadataRecord(**{kind: {}})])
