"""Where objects lie and what they hold.

An object is `HRDO | int32 format version`, and then record batches end to end. Only its shard's sequencer knows their
partitions and offsets. Its path is `STATE_TOPIC_ID/SHARD/TIME-NONCE`, so clusters can share a bucket.
"""

import re
from random import Random

from crc32c import crc32c

from headrace_core.diskless.settings import DisklessSettings
from headrace_core.diskless.store import ObjectStore, StoreFailed
from headrace_core.generated.diskless_pb2 import ObjectId
from headrace_core.metadata.image import PartitionKey

FORMAT_VERSION = 1
HEAD = b"HRDO" + FORMAT_VERSION.to_bytes(4)

_NAME = re.compile(r"[0-9a-f]+/[0-9]+/([0-9]{15})-[0-9a-f]{16}")


def new_id(now_ms: int, horizon_ms: int, random: Random) -> ObjectId:
    """A clock that is behind the sequencer's must not make every object too old to commit."""
    return ObjectId(time_ms=max(now_ms, horizon_ms + 1), nonce=random.getrandbits(64))


def folder_of(shard: PartitionKey) -> str:
    return f"{shard[0].hex()}/{shard[1]}"


def path_of(shard: PartitionKey, object_id: ObjectId) -> str:
    return f"{folder_of(shard)}/{object_id.time_ms:015d}-{object_id.nonce:016x}"


def time_of(path: str) -> int | None:
    """None if it is not one of ours."""
    match = _NAME.fullmatch(path)
    return None if match is None else int(match[1])


def store_checksum(settings: DisklessSettings) -> int:
    return crc32c(settings.diskless_store_url.encode())


async def download(store: ObjectStore, path: str) -> memoryview:
    """Raises `StoreFailed`."""
    content = await store.get(path)
    if content[: len(HEAD)] != HEAD:
        raise StoreFailed(f"{path} is damaged, or not of format version {FORMAT_VERSION}")
    return content
