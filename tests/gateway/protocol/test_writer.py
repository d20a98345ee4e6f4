import pytest

from gateway.protocol.generated import api_versions, create_topics, fetch, metadata, produce
from gateway.protocol.message import write_response
from gateway.protocol.writer import Writer
from headrace_core.buffers import FileRange, join_chunks
from headrace_core.disk import LocalDisk
from tests.gateway.protocol.oracle import kio_response, response_schema


def fetch_response(*records):
    partitions = [fetch.PartitionData(partition_index=index, records=each) for index, each in enumerate(records)]
    return fetch.FetchResponse(responses=[fetch.FetchableTopicResponse(partitions=partitions)])


def seen_by_kio(api, response, version):
    return kio_response(response_schema(api, version), write_response(1, response, version).frame())[1]


@pytest.mark.parametrize("version", [4, 18])
def test_records_pass_by_reference_with_one_buffer_between_them(version, tmp_path):
    (tmp_path / "segment").write_bytes(b"..on disk..")
    records = [FileRange(LocalDisk().open(tmp_path / "segment"), 2, 7), memoryview(b"viewed"), b"held" * 100]

    chunks = write_response(1, fetch_response(*records), version).frame()

    assert [id(chunk) for chunk in chunks[1::2]] == [id(each) for each in records]
    assert all(len(chunk) > 0 for chunk in chunks)
    _, seen = kio_response(response_schema("fetch", version), chunks)
    assert [each.records for each in seen.responses[0].partitions] == [b"on disk", b"viewed", b"held" * 100]


def test_a_response_without_record_bytes_is_one_chunk():
    response = fetch_response(*[b"", None] * 500)

    assert len(write_response(1, response, 18).frame()) == 1
    assert [each.records for each in seen_by_kio("fetch", response, 18).responses[0].partitions] == [b"", None] * 500


def test_a_frame_too_large_for_its_size_prefix_is_not_built(tmp_path):
    gibibyte = FileRange(LocalDisk().open(tmp_path / "segment", create=True), 0, 2**30)

    with pytest.raises(OverflowError, match="size prefix"):
        write_response(1, fetch_response(gibibyte, gibibyte), 18).frame()


@pytest.mark.parametrize("version", [4, 7])
@pytest.mark.parametrize(("character", "count_kept"), [("a", 32767), ("é", 16383), ("𝄞", 8191)])
def test_a_string_that_is_too_long_is_cut_at_a_character(version, character, count_kept):
    result = create_topics.CreatableTopicResult(name="orders", error_message=character * 40_000)

    seen = seen_by_kio("create_topics", create_topics.CreateTopicsResponse(topics=[result]), version)

    assert seen.topics[0].error_message == character * count_kept


@pytest.mark.parametrize(
    ("method", "lowest", "highest"),
    [
        ("int8", -(2**7), 2**7 - 1),
        ("int16", -(2**15), 2**15 - 1),
        ("uint16", 0, 2**16 - 1),
        ("int32", -(2**31), 2**31 - 1),
        ("int64", -(2**63), 2**63 - 1),
    ],
)
def test_an_integer_is_written_whole_or_not_at_all(method, lowest, highest):
    writer = Writer()
    write = getattr(writer, method)

    for value in (lowest - 1, highest + 1):
        with pytest.raises((OverflowError, TypeError)):  # Compiled, the conversion to a native int raises the latter.
            write(value)
    write(lowest)
    write(highest)

    size = (highest - lowest).bit_length() // 8
    assert join_chunks(writer.frame())[4:] == b"".join(n.to_bytes(size, signed=lowest < 0) for n in (lowest, highest))


def test_a_uuid_of_the_wrong_length_is_not_written():
    with pytest.raises(ValueError, match="16 bytes"):
        Writer().uuid(b"short")


@pytest.mark.parametrize(("version", "name"), [(11, ""), (12, None)])
def test_none_is_written_as_empty_in_a_version_without_null(version, name):
    response = metadata.MetadataResponse(topics=[metadata.MetadataResponseTopic(name=None)])

    assert seen_by_kio("metadata", response, version).topics[0].name == name


def test_a_tagged_field_may_outgrow_a_one_byte_size():
    endpoints = [produce.NodeEndpoint(node_id=node_id, host="h" * 200) for node_id in range(100)]

    seen = seen_by_kio("produce", produce.ProduceResponse(node_endpoints=endpoints), 13)

    assert [(each.node_id, each.host) for each in seen.node_endpoints] == [(n, "h" * 200) for n in range(100)]


def test_the_api_versions_header_has_no_tagged_fields_and_defaults_take_no_tags():
    frame = join_chunks(write_response(7, api_versions.ApiVersionsResponse(error_code=35), 4).frame())

    assert frame == bytes.fromhex("0000000c 00000007 0023 01 00000000 00")
