"""Compresses a batch's records, and expands them, never past a limit. The codecs release the GIL while they work."""

import zlib
from typing import Final

import cramjam

from headrace_core.disk import Bytes
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import GZIP, HEADER_BYTES, LZ4, SNAPPY, UNCOMPRESSED, ZSTD, Batch
from headrace_core.topic_config import TopicConfig

# Java's snappy stream: this mark and two version numbers, then raw blocks, each after its length as an int32.
_XERIAL_MARK: Final = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES: Final = 16

_GZIP_WINDOW_BITS: Final = 16 + zlib.MAX_WBITS

# An lz4 frame: this mark, flags, two more bytes and perhaps a size; then blocks, each after its length; then a zero.
_LZ4_MARK: Final = b"\x04\x22\x4d\x18"
_LZ4_HEADER_BYTES: Final = 7
_LZ4_REQUIRED_FLAGS: Final = 0x60  # Version 1, with independent blocks.
_LZ4_BLOCK_CHECKSUMS: Final = 0x10
_LZ4_CONTENT_SIZE: Final = 0x08
_LZ4_CONTENT_CHECKSUM: Final = 0x04
_LZ4_OPTIONAL_FLAGS: Final = _LZ4_BLOCK_CHECKSUMS | _LZ4_CONTENT_SIZE | _LZ4_CONTENT_CHECKSUM

_LZ4_FAST_LEVEL: Final = 9  # Kafka's default level selects the fast compressor, which the library calls level 0.

CODECS: Final = {"uncompressed": UNCOMPRESSED, "gzip": GZIP, "snappy": SNAPPY, "lz4": LZ4, "zstd": ZSTD}


def levels_of(config: TopicConfig) -> list[int]:
    """By codec."""
    return [0, config.compression_gzip_level, 0, config.compression_lz4_level, config.compression_zstd_level]


def compress(records: Bytes, codec: int, level: int) -> Bytes:
    if codec == GZIP:
        return zlib.compress(records, level, _GZIP_WINDOW_BITS)
    if codec == SNAPPY:
        return bytes(cramjam.snappy.compress_raw(records))
    if codec == LZ4:
        frame = cramjam.lz4.Compressor(0 if level == _LZ4_FAST_LEVEL else level, False, False)  # Independent blocks.
        frame.compress(bytes(records))
        return bytes(frame.finish())
    if codec == ZSTD:
        return bytes(cramjam.zstd.compress(records, level))
    return records


def expand(batch: Batch, max_bytes: int) -> bytes:
    """The records of a batch, end to end.

    Even uncompressed ones are copied. Compiled code walks `bytes` three times as fast as a `bytearray`, which for each
    record saves what the copy of a kilobyte costs.
    """
    codec, packed = batch.codec, batch.data.view[HEADER_BYTES:]
    if codec == UNCOMPRESSED:
        return bytes(packed)
    try:
        if codec == LZ4:
            _check_lz4_frame(packed)
            records = bytes(cramjam.lz4.decompress(packed, max_output_size=max_bytes))
        elif codec == ZSTD:
            records = bytes(cramjam.zstd.decompress(packed, max_output_size=max_bytes))
        elif codec == SNAPPY:
            records = _expand_snappy(packed, max_bytes)
        elif codec == GZIP:
            records = _expand_gzip(packed, max_bytes)
        else:
            raise Refusal(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, f"There is no compression codec {codec}.")
    except cramjam.OutputLimitExceededError:
        raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"The batch expands to more than {max_bytes} bytes.") from None
    except (cramjam.DecompressionError, zlib.error) as error:
        raise Refusal(ErrorCode.INVALID_RECORD, f"The batch cannot be decompressed: {error}.") from None
    return records


def _check_lz4_frame(packed: memoryview) -> None:
    """Java consumers read less than the library does: one frame, of independent blocks, with no dictionary."""
    header = bytes(packed[:_LZ4_HEADER_BYTES])
    flags = header[4] if len(header) == _LZ4_HEADER_BYTES and header.startswith(_LZ4_MARK) else 0
    if flags & ~_LZ4_OPTIONAL_FLAGS != _LZ4_REQUIRED_FLAGS:
        raise cramjam.DecompressionError("it is not an lz4 frame of independent blocks")
    position = _LZ4_HEADER_BYTES + (8 if flags & _LZ4_CONTENT_SIZE else 0)
    while block_bytes := int.from_bytes(packed[position : position + 4], "little") & 0x7FFF_FFFF:
        position += block_bytes + (8 if flags & _LZ4_BLOCK_CHECKSUMS else 4)
    if position + (8 if flags & _LZ4_CONTENT_CHECKSUM else 4) != len(packed):
        raise cramjam.DecompressionError("it is not exactly one lz4 frame")


def _expand_gzip(packed: memoryview, max_bytes: int) -> bytes:
    """librdkafka reads only the first member of a gzip stream, so there must be no other."""
    stream = zlib.decompressobj(wbits=_GZIP_WINDOW_BITS)
    records = stream.decompress(packed, max_bytes + 1)
    if len(records) > max_bytes:
        raise cramjam.OutputLimitExceededError
    if not stream.eof or stream.unused_data:
        raise cramjam.DecompressionError("it is not exactly one gzip member")
    return records


def _expand_snappy(packed: memoryview, max_bytes: int) -> bytes:
    if bytes(packed[: len(_XERIAL_MARK)]) != _XERIAL_MARK:
        return bytes(cramjam.snappy.decompress_raw(packed, max_output_size=max_bytes))
    records = bytearray()
    position = _XERIAL_HEADER_BYTES
    while position < len(packed):
        start = position + 4
        position = start + int.from_bytes(packed[position:start], "big")
        if position > len(packed):
            raise cramjam.DecompressionError("a snappy block is cut short")
        block = cramjam.snappy.decompress_raw(packed[start:position], max_output_size=max_bytes - len(records))
        records.extend(memoryview(block))
    return bytes(records)
