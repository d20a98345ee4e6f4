"""A choice among nodes on which every gateway agrees, and which changes for few keys when one comes or goes."""

from collections.abc import Iterable
from hashlib import blake2b

from headrace_core.metadata.image import Node


def digest(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest())


def choose(nodes: Iterable[Node], key: object) -> Node | None:
    return max(nodes, key=lambda node: digest(key, node.id), default=None)
