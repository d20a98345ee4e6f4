"""Builds record batches for tests, and reads them back with kafka-python. Neither uses Headrace's own code."""

import gzip
import struct
from dataclasses import dataclass

import cramjam
import lz4.frame
import zstandard
from crc32c import crc32c
from kafka.record import MemoryRecords

TIMESTAMP_MS = 1_700_000_000_000
"""The default timestamp: in the past of both the real clock and the simulated one."""


@dataclass(frozen=True)
class Record:
    value: bytes | None
    key: bytes | None = None
    headers: tuple = ()
    """Pairs of a `str` and `bytes` or None."""
    timestamp_ms: int | None = None


def _xerial(data, block_bytes=32 << 10):
    blocks = [
        bytes(cramjam.snappy.compress_raw(data[at : at + block_bytes])) for at in range(0, len(data), block_bytes)
    ]
    return b"\x82SNAPPY\x00" + struct.pack(">ii", 1, 1) + b"".join(struct.pack(">i", len(b)) + b for b in blocks)


CODECS = {
    "none": (0, bytes),
    "gzip": (1, lambda data: gzip.compress(data, mtime=0)),
    "snappy": (2, cramjam.snappy.compress_raw),
    "xerial": (2, _xerial),
    "lz4": (3, lambda data: lz4.frame.compress(data, block_linked=False)),
    "zstd": (4, zstandard.compress),
}
"""By name: the id in a batch's attributes, and the compressor."""


def build_batch(records, *, codec="none", timestamp_ms=TIMESTAMP_MS, timestamps=None, **header):
    """One batch of values or `Record`s. `timestamps` has one for each; for `header`, see `wrap_records`."""
    records = [record if isinstance(record, Record) else Record(record) for record in records]
    if timestamps is None:
        timestamps = [timestamp_ms if record.timestamp_ms is None else record.timestamp_ms for record in records]
    body = b"".join(
        encode_record(record, index, timestamp - timestamps[0])
        for index, (record, timestamp) in enumerate(zip(records, timestamps, strict=True))
    )
    codec_id, compress = CODECS[codec]
    derived = {"record_count": len(records), "base_timestamp": timestamps[0], "max_timestamp": max(timestamps)}
    return wrap_records(bytes(compress(body)), codec_id=codec_id, **(derived | header))


def wrap_records(
    body,
    *,
    record_count=1,
    last_offset_delta=None,
    codec_id=0,
    base_offset=0,
    leader_epoch=-1,
    base_timestamp=TIMESTAMP_MS,
    max_timestamp=TIMESTAMP_MS,
    producer_id=-1,
    producer_epoch=-1,
    base_sequence=-1,
    log_append_time=False,
    transactional=False,
    control=False,
    magic=2,
):
    """Puts a header with a valid CRC before any bytes."""
    checked = struct.pack(
        ">hiqqqhii",
        codec_id | log_append_time << 3 | transactional << 4 | control << 5,
        record_count - 1 if last_offset_delta is None else last_offset_delta,
        base_timestamp,
        max_timestamp,
        producer_id,
        producer_epoch,
        base_sequence,
        record_count,
    )
    checked += body
    return struct.pack(">qiibI", base_offset, len(checked) + 9, leader_epoch, magic, crc32c(checked)) + checked


def encode_record(record, offset_delta=0, timestamp_delta=0):
    body = b"\0" + varint(timestamp_delta) + varint(offset_delta) + _field(record.key) + _field(record.value)
    body += varint(len(record.headers)) + b"".join(_field(key.encode()) + _field(data) for key, data in record.headers)
    return varint(len(body)) + body


def varint(number):
    zigzag = number * 2 if number >= 0 else -number * 2 - 1
    encoded = bytearray()
    while zigzag >= 0x80:
        encoded.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*encoded, zigzag])


def _field(data):
    return varint(-1) if data is None else varint(len(data)) + data


def read_records(data):
    """The records of whole batches, each with `offset`, `timestamp`, `key`, `value` and `headers`. Checks the CRCs."""
    batches = MemoryRecords(bytes(data))
    assert batches.valid_bytes() == len(data), "the last batch is cut short"
    records = []
    while batches.has_next():
        batch = batches.next_batch()
        assert batch.validate_crc()
        records.extend(batch)
    return records


def split_batches(data):
    batches, position = [], 0
    while position < len(data):
        batches.append(bytes(data[position : position + 12 + int.from_bytes(data[position + 8 : position + 12])]))
        position += len(batches[-1])
    return batches


def end_offset_of(data):
    """The offset after the last batch, which may have no records."""
    base_offset, last_offset_delta = struct.unpack_from(">q15xi", split_batches(data)[-1])
    return base_offset + last_offset_delta + 1
