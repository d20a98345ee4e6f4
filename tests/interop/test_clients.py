"""Unmodified Kafka clients write records and read them back."""

import itertools
import struct
import time
import uuid
from dataclasses import replace

import pytest

from benchmarks.testbed import Topics
from tests.interop.clients import CODECS, Record

# Some clients send a batch uncompressed unless compression shrinks it. Every record holds this somewhere, so that
# every batch shrinks, however a client divides the records.
COMPRESSIBLE = b"headrace " * 40

# Base offset, length, leader epoch, magic, CRC, attributes. The length counts the bytes that follow it.
BATCH_PREFIX = struct.Struct(">qiibIh")
BYTES_THROUGH_LENGTH = 12
CODEC_MASK = 0b111


def now_ms():
    return time.time_ns() // 1_000_000


def records_for(client):
    records = [
        Record(b"key", COMPRESSIBLE),
        Record(None, b"null key " + COMPRESSIBLE),
        Record(b"", b"empty key " + COMPRESSIBLE),
        Record(b"empty value " + COMPRESSIBLE, b""),
        # This one spans several blocks of snappy and of lz4.
        Record(bytes(range(256)), bytes(range(256)) * 400),
        Record(b"null value " + COMPRESSIBLE, None),
        Record(b"headers", COMPRESSIBLE, (("twice", b"1"), ("empty", b""), ("größe", b"\xff\xfe"), ("twice", b"2"))),
    ]
    if client.sends_null_header_values:
        records.append(Record(b"null header", COMPRESSIBLE, (("null", None),)))
    if not client.sets_timestamps:
        return records
    # Timestamps are stored as differences from the batch's first, so these go both down and up.
    first_ms = now_ms() - 600_000
    differences_ms = itertools.cycle((0, 1, -1, 300_000, -300_000, 0, 64))
    return [replace(each, timestamp_ms=first_ms + ms) for each, ms in zip(records, differences_ms, strict=False)]


def stored_codecs(cluster, topic):
    """The codecs of the batches in the segment files of partition 0."""
    codecs = set()
    for segment in cluster.directory.glob(f"**/{topic}-0/*.log"):
        data, position = segment.read_bytes(), 0
        while position < len(data):
            _, length, _, magic, _, attributes = BATCH_PREFIX.unpack_from(data, position)
            assert magic == 2
            codecs.add(CODECS[attributes & CODEC_MASK])
            position += BYTES_THROUGH_LENGTH + length
    return codecs


def assert_same_records(received, sent, since_ms):
    """A record that was sent without a timestamp must have one from the time of the test."""
    assert len(received) == len(sent)
    for got, expected in zip(received, sent, strict=True):
        if expected.timestamp_ms is None:
            assert since_ms <= got.timestamp_ms <= now_ms()
        assert got == replace(expected, timestamp_ms=expected.timestamp_ms or got.timestamp_ms)


@pytest.fixture(scope="module")
def topics(any_cluster):
    return Topics(any_cluster.bootstrap)


@pytest.fixture
def topic(topics):
    name = f"interop-{uuid.uuid4().hex[:8]}"
    topics.create(name)
    yield name
    topics.delete(name)


@pytest.fixture(scope="module")
def mixed_topic(any_cluster, topics, clients):
    """A topic that every client has written to, each with another codec; what they sent; and when they began."""
    name, sent, since_ms = f"mixed-{uuid.uuid4().hex[:8]}", [], now_ms()
    topics.create(name)
    for writer, codec in zip(clients.values(), CODECS, strict=True):
        records = records_for(writer)
        writer.produce(any_cluster.bootstrap, name, records, codec)
        sent += records
    yield name, sent, since_ms
    topics.delete(name)


@pytest.mark.parametrize("codec", CODECS)
def test_records_are_stored_in_the_clients_codec_and_read_back_unchanged(any_cluster, topics, topic, client, codec):
    since_ms, sent = now_ms(), records_for(client)

    client.produce(any_cluster.bootstrap, topic, sent, codec)

    assert topics.end_offsets(topic, partitions=1) == [len(sent)]
    assert stored_codecs(any_cluster, topic) == {codec}
    assert_same_records(client.consume(any_cluster.bootstrap, topic, len(sent)), sent, since_ms)


def test_a_client_reads_what_all_of_the_others_wrote(any_cluster, mixed_topic, client):
    topic, sent, since_ms = mixed_topic

    assert_same_records(client.consume(any_cluster.bootstrap, topic, len(sent)), sent, since_ms)
