"""Awkward records for a client to write, and checks of what became of them."""

import itertools
import struct
import time
from dataclasses import replace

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
    if not client.keeps_header_order:
        records = [replace(each, headers=tuple(sorted(each.headers))) for each in records]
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
