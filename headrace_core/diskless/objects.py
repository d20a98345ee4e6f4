"""Where objects lie and what they hold.

An object is `HRDO | int32 format version`, and then record batches end to end. Only its shard's sequencer knows their
partitions and offsets. Its path is `STATE_TOPIC_ID/SHARD/TIME-NONCE`, so clusters can share a bucket.
"""

import re
from collections.abc import Iterator
from random import Random

from crc32c import crc32c

from headrace_core.buffers import Slice
from headrace_core.diskless.settings import DisklessSettings
from headrace_core.diskless.store import ObjectStore, StoreFailed
from headrace_core.generated.diskless_pb2 import ObjectId
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import HEADER_BYTES, Batch

FORMAT_VERSION = 1
HEAD = b"HRDO" + FORMAT_VERSION.to_bytes(4)

_NAME = re.compile(r"[0-9a-f]+/[0-9]+/([0-9]{15})-[0-9a-f]{16}")


def new_id(now_ms: int, horizon_ms: int, random: Random) -> ObjectId:
    """A clock that is behind the sequencer's must not make every object too old to commit."""
    return ObjectId(time_ms=max(now_ms, horizon_ms + 1), nonce=random.getrandbits(64))


def folder_of(shard: PartitionKey) -> str:
    return f"{shard[0].hex()}/{shard[1]}"


def name_of(object_id: ObjectId) -> str:
    return f"{object_id.time_ms:015d}-{object_id.nonce:016x}"


def path_of(shard: PartitionKey, object_id: ObjectId) -> str:
    return f"{folder_of(shard)}/{name_of(object_id)}"


def time_of(path: str) -> int | None:
    """None if it is not one of ours."""
    match = _NAME.fullmatch(path)
    return None if match is None else int(match[1])


def store_checksum(settings: DisklessSettings) -> int:
    return crc32c(settings.diskless_store_url.encode())


def sound_batches(piece: bytes | memoryview) -> Iterator[Batch | None]:
    """Those of an extent, in a copy. None stands for a damaged one and ends them, since nothing says what follows."""
    data, position = Slice(bytearray(piece), 0, len(piece)), 0
    while (left := len(piece) - position) > 0:
        size = Batch(data.part(position, HEADER_BYTES)).size if left >= HEADER_BYTES else 0
        if not HEADER_BYTES <= size <= left or not (batch := Batch(data.part(position, size))).has_valid_crc():
            yield None
            return
        yield batch
        position += size


async def download(store: ObjectStore, path: str) -> memoryview:
    """Raises `StoreFailed`."""
    content = await store.get(path)
    if content[: len(HEAD)] != HEAD:
        raise StoreFailed(f"{path} is damaged, or not of format version {FORMAT_VERSION}")
    return content
