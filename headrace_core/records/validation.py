"""The checks on a batch from a producer. One that consumers cannot parse would block its partition for them all."""

from typing import Final

from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import (
    GZIP,
    HEADER_BYTES,
    MAGIC,
    NO_TIMESTAMP,
    PREFIX_BYTES,
    UNCOMPRESSED,
    ZSTD,
    Batch,
)
from headrace_core.records.compression import CODECS, compress, expand, levels_of
from headrace_core.records.walk import Records, check_layout
from headrace_core.topic_config import TopicConfig

_SMALLEST_OF_ANY_FORMAT: Final = 26
_MAX_TIMESTAMP: Final = 0x7FFF_FFFF_FFFF_FFFF
_NO_LIMIT: Final = 1 << 40

# Sizes that take up to about half a millisecond to check, with ordinary data. A trip to a thread costs a fifth of that.
_CHEAP_UNCOMPRESSED_BYTES: Final = 4 << 20
_CHEAP_LZ4_OR_SNAPPY_BYTES: Final = 128 << 10
_CHEAP_GZIP_OR_ZSTD_BYTES: Final = 32 << 10

_NO_KEY: Final = "A record has no key, which a compacted topic needs."


class RecordsRefused(Refusal):
    """The batch is well formed, but its topic does not take some of its records. `find_faults` says which."""


def check_framing(records: Slice, max_batch_bytes: int) -> Batch:
    """Checks that one partition's part of a Produce request is exactly one whole v2 batch, and not too large."""
    available = records.stop - records.start
    if available < PREFIX_BYTES:
        raise _invalid("A Produce request must hold one whole batch for each partition.")
    batch = Batch(records)
    size = batch.size
    if size < _SMALLEST_OF_ANY_FORMAT or batch.magic > MAGIC:
        raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"No batch has the size {size} and the magic byte {batch.magic}.")
    if batch.magic != MAGIC:
        raise _invalid(f"The batch is in format v{batch.magic}; only v2 is accepted.")
    if size != available:
        raise _invalid(f"A partition takes exactly one whole batch, but {available} bytes start with one of {size}.")
    if size < HEADER_BYTES:
        raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"A batch of {size} bytes is smaller than its header.")
    if batch.base_offset != 0:
        raise _invalid(f"The base offset of a produced batch must be 0, not {batch.base_offset}.")
    if size > max_batch_bytes:
        raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"The batch has {size} bytes, and the limit is {max_batch_bytes}.")
    return batch


def is_cheap_to_check(batch: Batch) -> bool:
    """Whether `check_records` may run on the event loop. If not, it belongs in a thread."""
    codec = batch.codec
    if codec == UNCOMPRESSED:
        return batch.size <= _CHEAP_UNCOMPRESSED_BYTES
    return batch.size <= (_CHEAP_GZIP_OR_ZSTD_BYTES if codec in (GZIP, ZSTD) else _CHEAP_LZ4_OR_SNAPPY_BYTES)


def check_records(batch: Batch, config: TopicConfig, now_ms: int, max_expanded_bytes: int) -> None:
    """Checks the content of a well-framed batch, and corrects its max timestamp, on which the time index relies."""
    if not batch.has_valid_crc():
        raise Refusal(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its CRC.")
    _check_header(batch)
    max_record_bytes = _NO_LIMIT if batch.codec == UNCOMPRESSED else config.max_decompressed_message_bytes
    earliest, latest, lacks_key = check_layout(batch, max_expanded_bytes, max_record_bytes, config.compacts)
    if fault := _timestamp_fault(earliest, config, now_ms) or _timestamp_fault(latest, config, now_ms):
        raise RecordsRefused(ErrorCode.INVALID_TIMESTAMP, fault)
    if lacks_key:
        raise RecordsRefused(ErrorCode.INVALID_RECORD, _NO_KEY)

    if config.message_timestamp_type != "CreateTime":
        if batch.has_log_append_time:
            raise Refusal(ErrorCode.INVALID_TIMESTAMP, "Only a broker may mark a batch as LogAppendTime.")
        return  # The leader overwrites the timestamp.
    latest = max(latest, NO_TIMESTAMP)
    if batch.max_timestamp != latest or batch.has_log_append_time:
        batch.set_max_timestamp(latest, log_append_time=False)


def find_faults(batch: Batch, config: TopicConfig, now_ms: int, at_most: int) -> dict[int, str]:
    """By the record's index, after `RecordsRefused`."""
    faults: dict[int, str] = {}
    records = Records(batch)
    while len(faults) < at_most and records.advance():
        lacks_key = config.compacts and not records.has_key
        if fault := _NO_KEY if lacks_key else _timestamp_fault(records.timestamp, config, now_ms):
            faults[int(records.offset)] = fault
    return faults


def needs_recompression(batch: Batch, config: TopicConfig) -> bool:
    wanted = config.compression_type
    return wanted != "producer" and CODECS[wanted] != batch.codec


def recompress(batch: Batch, config: TopicConfig, max_expanded_bytes: int) -> Batch:
    """A checked batch in its topic's codec. It belongs in a thread."""
    codec = CODECS[config.compression_type]
    body = compress(expand(batch, max_expanded_bytes), codec, levels_of(config)[codec])
    stored = batch.with_records(body, codec, batch.record_count, batch.base_timestamp, batch.max_timestamp, False)
    return check_framing(stored.data, config.max_message_bytes)


def _check_header(batch: Batch) -> None:
    count = batch.record_count
    if count <= 0 or count != batch.last_offset_delta + 1:
        raise _invalid(f"The batch declares {count} records and a last offset delta of {batch.last_offset_delta}.")
    if batch.is_control:
        raise _invalid("Clients may not write control batches.")
    if batch.has_delete_horizon:
        raise _invalid("Only a broker may give a batch a delete horizon.")
    if batch.producer_id >= 0 and batch.base_sequence < 0:
        raise _invalid(f"Producer {batch.producer_id} sent the negative sequence {batch.base_sequence}.")


def _invalid(message: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_RECORD, message)


def _timestamp_fault(timestamp_ms: int, config: TopicConfig, now_ms: int) -> str:
    if timestamp_ms < now_ms:
        is_within, side = now_ms - timestamp_ms <= config.message_timestamp_before_max_ms, "before"
    else:
        is_within, side = timestamp_ms - now_ms <= config.message_timestamp_after_max_ms, "after"
    if (is_within and timestamp_ms <= _MAX_TIMESTAMP) or timestamp_ms == NO_TIMESTAMP:
        return ""
    if config.message_timestamp_type != "CreateTime":
        return ""
    setting = f"message.timestamp.{side}.max.ms"
    return f"The timestamp {timestamp_ms} is further from the server's time, {now_ms}, than {setting} allows."
