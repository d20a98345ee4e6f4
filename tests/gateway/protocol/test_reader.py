import contextlib
import random
import tracemalloc

import pytest

from gateway.protocol.generated.fetch import FetchPartition, FetchRequest
from gateway.protocol.generated.metadata import MetadataRequest
from gateway.protocol.header import read_request_header
from gateway.protocol.reader import MAX_ELEMENTS, MalformedRequest, Reader
from headrace_core.buffers import Slice
from tests.gateway.protocol.oracle import (
    API_VERSIONS,
    full_message,
    kio_request,
    plain,
    read_request,
    request_schema,
)

every_version = pytest.mark.parametrize(("api", "version"), API_VERSIONS)


def reader(data):
    return Reader(Slice.copy_of(data))


def valid_request(api, version):
    return kio_request(full_message(request_schema(api, version)))


@every_version
def test_every_truncation_is_malformed_though_the_buffer_holds_the_rest(api, version):
    buffer = bytearray(b"earlier" + valid_request(api, version))

    for stop in range(7, len(buffer)):
        with pytest.raises(MalformedRequest):
            read_request(api, version, Slice(buffer, 7, stop))


@every_version
def test_damaged_and_random_bytes_raise_nothing_but_malformed_request(api, version):
    valid = valid_request(api, version)
    chance = random.Random(f"{api} {version}")
    frames = []
    for _ in range(60):
        at = chance.randrange(len(valid))
        damage = chance.choice([b"\x00", b"\x7f", b"\x80", b"\xff" * 4, chance.randbytes(2)])
        frames += [valid[:at] + damage + valid[at + len(damage) :], valid[:at] + chance.randbytes(40)]

    accepted = []
    for frame in frames:
        with contextlib.suppress(MalformedRequest):
            accepted.append(read_request(api, version, frame))

    assert len(accepted) < len(frames)


@pytest.mark.parametrize(
    ("method", "flexible", "data", "cause"),
    [
        ("string", False, b"\x00\x02\xc3\x28", "not valid UTF-8"),
        ("string", True, b"\x04\xed\xa0\x80", "not valid UTF-8"),
        ("string", False, b"\xff\xff", "string is null"),
        ("string", True, b"\x00", "string is null"),
        ("string", False, b"\x7f\xffab", "needs 32767 bytes and 2 are left"),
        pytest.param("string", True, b"\x81\x80\x02" + bytes(32768), "32768 bytes is over the limit", id="long-string"),
        ("blob", True, b"\x00", "bytes is null"),
        ("records", False, b"\xff\xff\xff\xff", "records are null"),
        ("array_length", False, b"\xff\xff\xff\xff", "array is null"),
        ("array_length", True, b"\x00", "array is null"),
        ("array_length", True, b"\x80\x80\x80\x80\x80\x00", "varint is longer"),
        ("array_length", True, b"\xff\xff\xff\xff\x10", "varint is longer"),
    ],
)
def test_a_bad_field_is_malformed_and_the_message_says_why(method, flexible, data, cause):
    with pytest.raises(MalformedRequest, match=cause):
        getattr(reader(data), method)(flexible)


@pytest.mark.parametrize("method", ["array_length", "blob", "records"])
@pytest.mark.parametrize(("flexible", "length"), [(False, b"\x7f\xff\xff\xff"), (True, b"\xff\xff\xff\xff\x0f")])
def test_a_huge_length_is_refused_before_anything_is_allocated(method, flexible, length):
    read = getattr(reader(length + bytes(100)), method)

    tracemalloc.start()
    try:
        with pytest.raises(MalformedRequest, match="left"):
            read(flexible)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak_bytes < 1_000_000


def test_the_limit_on_elements_covers_all_arrays_and_tagged_fields_together():
    half = (MAX_ELEMENTS // 2).to_bytes(4)
    request = reader(half + half + b"\x01" + bytes(MAX_ELEMENTS))

    assert request.array_length(False) + request.array_length(False) == MAX_ELEMENTS
    with pytest.raises(MalformedRequest, match="more than 200000"):
        request.skip_tagged_fields()


def test_an_array_over_the_limit_is_refused_though_its_bytes_are_there():
    count = MAX_ELEMENTS + 1

    with pytest.raises(MalformedRequest, match="more than 200000"):
        MetadataRequest.read(reader(count.to_bytes(4) + bytes(2 * count)), 1)


def test_unknown_tagged_fields_are_skipped():
    request = reader(b"\x02" + b"\x05\x03abc" + b"\xe8\x07\x00" + b"\x2a")

    request.skip_tagged_fields()

    assert request.int8() == 42


@pytest.mark.parametrize(("version", "high_watermark"), [(17, 2**63 - 1), (18, 9)])
def test_a_tag_is_known_only_from_the_version_that_brought_it(version, high_watermark):
    request = reader(bytes(32) + b"\x02" + b"\x01\x08" + (9).to_bytes(8) + b"\x63\x02??" + b"\x2a")

    assert FetchPartition.read(request, version).high_watermark == high_watermark
    assert request.int8() == 42


def test_a_tagged_value_may_not_run_past_its_stated_size():
    with pytest.raises(MalformedRequest, match="longer than its stated size"):
        FetchPartition.read(reader(bytes(32) + b"\x01" + b"\x01\x04" + bytes(8)), 18)


def test_bytes_after_the_last_field_are_ignored():
    valid = valid_request("metadata", 12)

    assert read_request("metadata", 12, valid + b"extra")[1] == read_request("metadata", 12, valid)[1]


def test_fields_that_a_version_lacks_take_their_defaults():
    _, request = read_request("fetch", 4, valid_request("fetch", 4))

    assert isinstance(request, FetchRequest)
    assert (request.session_epoch, request.rack_id, request.forgotten_topics_data) == (-1, "", [])
    assert plain(request.replica_state) == {"replica_id": -1, "replica_epoch": -1}
    assert request.topics[0].topic_id == bytes(16)


def test_a_null_client_id_is_empty():
    header = read_request_header(reader(b"\x00\x12\x00\x63\xff\xff\xff\xfe\xff\xff"))

    assert (header.api_key, header.api_version, header.correlation_id, header.client_id) == (18, 99, -2, "")


@pytest.mark.parametrize("version", [3, 13])
def test_records_stay_in_the_receive_buffer(version):
    sent = full_message(request_schema("produce", version))
    buffer = bytearray(b"earlier" + kio_request(sent))

    _, request = read_request("produce", version, Slice(buffer, 7, len(buffer)))

    records = request.topic_data[1].partition_data[1].records
    assert records.buffer is buffer
    assert records.view == sent.topic_data[1].partition_data[1].records
