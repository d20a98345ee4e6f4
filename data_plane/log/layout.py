"""The names under a store's root: <tenant>/<topic id in hex>/<topic>-<partition>/<base offset>.log"""

import re
from collections.abc import Iterator
from pathlib import Path

from headrace_core.disk import Disk
from headrace_core.errors import invariant

CHECKPOINT_NAME = "checkpoint"
ORIGIN_NAME = "origin"
DRAFT_SUFFIX = ".cleaned"
SWAP_MARK_SUFFIX = ".swap"
DELETED_SUFFIX = ".deleted"
SET_ASIDE_SUFFIX = ".damaged"
"""Such a segment stays for an operator, in case no other replica has its records intact."""
STRAY_SUFFIX = ".stray"
"""So does a log that a restored quorum does not know."""
DIRECTORY_LEVELS = 3
"""From the root down to a partition."""

_MAX_NAME_BYTES = 255
_TOPIC = re.compile(r"(?:[0-9a-f]{2})+")
_PARTITION = re.compile(r".+-([0-9]+)")
_SEGMENT = re.compile(r"([0-9]{20})\.log")


def topic_directory(root: Path, tenant: str, topic_id: bytes) -> Path:
    invariant(tenant not in ("", ".", "..") and "/" not in tenant, "a tenant's name is one component of a path")
    return root / tenant / topic_id.hex()


def partition_directory(topic: Path, topic_name: str, partition: int) -> Path:
    """The topic's name is only there for people, so it is cut short where the whole would be too long."""
    invariant(topic_name != "" and "/" not in topic_name and partition >= 0, "a partition's name is valid")
    suffix = f"-{partition}"
    return topic / (topic_name[: _MAX_NAME_BYTES - len(suffix)] + suffix)


def names_in(partition: Path) -> tuple[str, str]:
    """The tenant and the topic's name."""
    return partition.parent.parent.name, partition.name.rpartition("-")[0]


def segment_path(partition: Path, base_offset: int) -> Path:
    return partition / f"{base_offset:020d}.log"


def discard_segment(disk: Disk, path: Path, keep_as: str | None = None) -> None:
    """Removes its files, but for the records if there is a suffix to `keep_as`."""
    disk.remove(path.with_suffix(".index"))
    disk.remove(path.with_suffix(".timeindex"))
    if keep_as:
        disk.rename(path, path.with_suffix(keep_as))
    else:
        disk.remove(path)


def tenant_entries(disk: Disk, root: Path) -> Iterator[Path]:
    """Topic directories, live and deleted, and whatever else lies beside them."""
    for tenant in disk.names(root):
        try:
            names = disk.names(root / tenant)
        except NotADirectoryError:
            continue
        yield from (root / tenant / name for name in names)


def topic_id_of(path: Path) -> bytes | None:
    return bytes.fromhex(path.name) if _TOPIC.fullmatch(path.name) else None


def partitions_in(disk: Disk, topic: Path) -> dict[int, Path]:
    return {int(match[1]): topic / name for name in disk.names(topic) if (match := _PARTITION.fullmatch(name))}


def base_offsets_in(disk: Disk, partition: Path) -> list[int]:
    return [int(match[1]) for name in disk.names(partition) if (match := _SEGMENT.fullmatch(name))]


def with_suffix_in(disk: Disk, directory: Path, suffix: str) -> list[Path]:
    return [directory / name for name in disk.names(directory) if name.endswith(suffix)]
