from random import Random

import lz4.frame
import pytest
from kafka.record import MemoryRecordsBuilder

from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.validation import check_framing, check_records, is_cheap_to_check
from headrace_core.topic_config import TopicConfig
from tests.batches import CODECS, TIMESTAMP_MS, Record, build_batch, encode_record, read_records, varint, wrap_records

NOW_MS = TIMESTAMP_MS
COMPRESSED = [codec for codec in CODECS if codec != "none"]
GOOD = build_batch([b"value"])
RECORD = encode_record(Record(b"value"))


def validate(data, *, max_batch_bytes=1 << 24, max_expanded_bytes=1 << 24, after=b"", **settings):
    records = Slice(bytearray(b"before" + data + after), 6, 6 + len(data))
    batch = check_framing(records, max_batch_bytes)
    check_records(batch, TopicConfig().model_copy(update=settings), NOW_MS, max_expanded_bytes)
    return batch


def outcome(data, **options):
    try:
        validate(data, **options)
    except Refusal as refusal:
        return refusal.code
    return ErrorCode.NONE


def kafka_python_batch(codec_id, magic=2):
    random = Random(codec_id)
    builder = MemoryRecordsBuilder(magic, codec_id, batch_size=1 << 24)
    for number in range(300):
        key = random.choice([None, b"", b"key"])
        value = random.choice([None, b"", b"v" * 63, b"v" * 64, b"v" * 9000])
        headers = [("name", random.choice([None, b"x"]))] * random.randint(0, 2) if magic == 2 else []
        builder.append(NOW_MS - abs(number - 100) * 1000, key, value, headers)
    builder.close()
    return bytes(builder.buffer())


def record_of(*fields):
    body = b"\0" + b"".join(varint(field) if isinstance(field, int) else field for field in fields)
    return varint(len(body)) + body


@pytest.mark.parametrize("codec_id", range(5))
def test_a_batch_from_kafka_python_passes_unchanged(codec_id):
    data = kafka_python_batch(codec_id)
    batch = validate(data)

    assert (batch.codec, batch.record_count, batch.max_timestamp) == (codec_id, 300, NOW_MS)
    assert batch.data.view == data


@pytest.mark.parametrize("codec", CODECS)
def test_kafka_python_reads_what_the_test_builder_makes(codec):
    sent = [Record(b"v" * 70_000, b"k", (("h", None),), NOW_MS), Record(None, None, (), NOW_MS - 5)]
    received = read_records(validate(build_batch(sent, codec=codec)).data.view)

    assert [Record(each.value, each.key, tuple(each.headers), each.timestamp) for each in received] == sent


BAD_BATCHES = {
    "nothing": (b"", ErrorCode.INVALID_RECORD),
    "part of a header": (GOOD[:30], ErrorCode.INVALID_RECORD),
    "cut short": (GOOD[:-1], ErrorCode.INVALID_RECORD),
    "two batches": (GOOD + GOOD, ErrorCode.INVALID_RECORD),
    "trailing byte": (GOOD + b"\0", ErrorCode.INVALID_RECORD),
    "old format": (kafka_python_batch(1, magic=1), ErrorCode.INVALID_RECORD),
    "future format": (build_batch([b"a"], magic=3), ErrorCode.CORRUPT_MESSAGE),
    "negative length": (GOOD[:8] + b"\xff" * 4 + GOOD[12:], ErrorCode.CORRUPT_MESSAGE),
    "smaller than a header": (GOOD[:8] + (28).to_bytes(4) + GOOD[12:40], ErrorCode.CORRUPT_MESSAGE),
    "bad CRC": (GOOD[:-2] + b"?\0", ErrorCode.CORRUPT_MESSAGE),
    "base offset": (build_batch([b"a"], base_offset=1), ErrorCode.INVALID_RECORD),
    "no records": (wrap_records(b"", record_count=0), ErrorCode.INVALID_RECORD),
    "last offset delta": (build_batch([b"a"], last_offset_delta=1), ErrorCode.INVALID_RECORD),
    "control": (build_batch([b"a"], control=True), ErrorCode.INVALID_RECORD),
    "no sequence": (build_batch([b"a"], producer_id=1, producer_epoch=0), ErrorCode.INVALID_RECORD),
    "unknown codec": (wrap_records(RECORD, codec_id=5), ErrorCode.UNSUPPORTED_COMPRESSION_TYPE),
}


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_a_bad_batch_gets_its_error(name):
    data, code = BAD_BATCHES[name]
    assert outcome(data) == code


BAD_RECORDS = {
    "too few": (RECORD, 2),
    "too many": (RECORD + encode_record(Record(b"b"), 1), 1),
    "repeated offset": (RECORD + RECORD, 2),
    "cut short": (RECORD[:-1], 1),
    "trailing byte": (RECORD + b"\0", 1),
    "negative length": (varint(-5) + RECORD[1:], 1),
    "unknown attributes": (RECORD[:1] + b"\x80" + RECORD[2:], 1),
    "slack": (record_of(0, 0, -1, -1, 0, b"\0"), 1),
    "key past the end": (record_of(0, 0, 2**31 - 1, -1, 0), 1),
    "key length of -2": (record_of(0, 0, -2, -1, 0), 1),
    "negative header count": (record_of(0, 0, -1, -1, -1), 1),
    "missing headers": (record_of(0, 0, -1, -1, 2**31 - 1), 1),
    "null header key": (record_of(0, 0, -1, -1, 1, -1, -1), 1),
    "overlong varint": (record_of(0, b"\x80" * 5 + b"\0", -1, -1, 0), 1),
    "overlong timestamp": (record_of(b"\xff" * 9 + b"\x01", 0, -1, -1, 0), 1),
}


@pytest.mark.parametrize("name", BAD_RECORDS)
def test_malformed_records_are_invalid_in_every_codec_whatever_follows_in_the_buffer(name):
    body, count = BAD_RECORDS[name]
    for codec_id, compress in CODECS.values():
        data = wrap_records(bytes(compress(body)), record_count=count, codec_id=codec_id)
        assert outcome(data) == outcome(data, after=bytes(100)) == ErrorCode.INVALID_RECORD


@pytest.mark.parametrize("option", ["block_checksum", "content_checksum", "store_size"])
@pytest.mark.parametrize("enabled", [False, True])
def test_an_lz4_frame_may_have_checksums_a_size_and_uncompressed_blocks(option, enabled):
    body = encode_record(Record(Random(0).randbytes(70_000) + bytes(70_000)))
    packed = lz4.frame.compress(body, block_linked=False, **{option: enabled})

    assert outcome(wrap_records(packed, codec_id=3)) == ErrorCode.NONE


def test_lz4_that_java_cannot_read_is_invalid():
    _, compress = CODECS["lz4"]
    linked_blocks = lz4.frame.compress(encode_record(Record(bytes(200_000))), block_linked=True)
    two_frames = compress(RECORD[:4]) + compress(RECORD[4:])

    for packed in (linked_blocks, two_frames):
        assert outcome(wrap_records(packed, codec_id=3)) == ErrorCode.INVALID_RECORD


def test_gzip_that_librdkafka_cannot_read_is_invalid():
    _, compress = CODECS["gzip"]

    for packed in (compress(RECORD[:4]) + compress(RECORD[4:]), compress(RECORD) + b"x", compress(RECORD)[:-1]):
        assert outcome(wrap_records(packed, codec_id=1)) == ErrorCode.INVALID_RECORD


def test_the_size_limit_is_inclusive():
    assert outcome(GOOD, max_batch_bytes=len(GOOD)) == ErrorCode.NONE
    assert outcome(GOOD, max_batch_bytes=len(GOOD) - 1) == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.parametrize("codec", COMPRESSED)
def test_a_batch_may_expand_up_to_the_limit_and_no_further(codec):
    record = Record(bytes(200_000))
    data = build_batch([record], codec=codec)
    size = len(encode_record(record))

    assert outcome(data, max_expanded_bytes=size) == ErrorCode.NONE
    assert outcome(data, max_expanded_bytes=size - 1) == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.parametrize("codec", COMPRESSED)
def test_a_compressed_stream_cut_at_any_byte_is_invalid(codec):
    codec_id, compress = CODECS[codec]
    packed = bytes(compress(RECORD))

    outcomes = {outcome(wrap_records(packed[:size], codec_id=codec_id)) for size in range(len(packed))}
    assert outcomes == {ErrorCode.INVALID_RECORD}


@pytest.mark.parametrize("codec", CODECS)
def test_a_mutated_batch_is_refused_or_else_readable_by_kafka_python(codec):
    random = Random(codec)
    codec_id, compress = CODECS[codec]
    body = b"".join(encode_record(Record(b"value" * 3, b"k", (("", b"x"),)), index, index) for index in range(3))
    outcomes = set()
    for _ in range(500):
        mutated = bytearray(compress(body))
        mutated[random.randrange(len(mutated))] = random.choice([0, 1, 0x7F, 0x80, 0xFF, random.randrange(256)])
        data = wrap_records(bytes(mutated), record_count=3, codec_id=codec_id)
        outcomes.add(code := outcome(data))
        if code == ErrorCode.NONE and codec != "xerial":  # kafka-python insists on the versions in xerial's header.
            assert [record.offset for record in read_records(data)] == [0, 1, 2]
    assert {ErrorCode.NONE, ErrorCode.INVALID_RECORD} <= outcomes


@pytest.mark.parametrize(
    ("timestamps", "code"),
    [
        ([NOW_MS, NOW_MS - 100, NOW_MS + 10], ErrorCode.NONE),
        ([NOW_MS, NOW_MS - 101], ErrorCode.INVALID_TIMESTAMP),
        ([NOW_MS, NOW_MS + 11, NOW_MS], ErrorCode.INVALID_TIMESTAMP),
        ([-1], ErrorCode.NONE),
        ([-1, NOW_MS], ErrorCode.NONE),
        ([-1, -2], ErrorCode.INVALID_TIMESTAMP),
    ],
)
def test_every_timestamp_must_be_within_the_bounds_or_absent(timestamps, code):
    data = build_batch([b"x"] * len(timestamps), timestamps=timestamps, max_timestamp=NOW_MS)

    assert outcome(data, message_timestamp_before_max_ms=100, message_timestamp_after_max_ms=10) == code


def test_a_timestamp_beyond_64_bits_is_refused_under_the_widest_bounds():
    data = wrap_records(encode_record(Record(b"x"), 0, 1), base_timestamp=2**63 - 1)

    assert outcome(data, message_timestamp_after_max_ms=2**63 - 1) == ErrorCode.INVALID_TIMESTAMP


def test_log_append_time_ignores_the_bounds_but_is_not_for_producers_to_claim():
    topic = {"message_timestamp_type": "LogAppendTime"}

    assert outcome(build_batch([b"x"], timestamp_ms=NOW_MS * 2), **topic) == ErrorCode.NONE
    assert outcome(build_batch([b"x"], log_append_time=True), **topic) == ErrorCode.INVALID_TIMESTAMP


@pytest.mark.parametrize("codec", ["none", "zstd"])
@pytest.mark.parametrize("header", [{"max_timestamp": -1}, {"max_timestamp": 99}, {"log_append_time": True}])
def test_a_wrong_max_timestamp_or_timestamp_type_is_corrected(codec, header):
    sent = {"records": [b"a", b"b", b"c"], "timestamps": [5, 9, 7], "codec": codec}

    assert validate(build_batch(**sent, **header)).data.view == build_batch(**sent)


def test_only_a_large_compressed_batch_needs_a_thread():
    large = [Random(0).randbytes(500_000)]

    assert is_cheap_to_check(validate(build_batch(large)))
    for codec in COMPRESSED:
        assert is_cheap_to_check(validate(build_batch([b"small"], codec=codec)))
        assert not is_cheap_to_check(validate(build_batch(large, codec=codec)))
