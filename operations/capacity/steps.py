"""The next step towards the nodes that are needed. No I/O.

The hook is given counts. It adds nodes with the next ids, and removes those with the highest.
"""

from typing import NamedTuple

from headrace_core.generated.controller_pb2 import DrainStep
from headrace_core.metadata.image import MetadataImage, Node
from headrace_core.roles import Role


class Step(NamedTuple):
    brokers: int
    """How many are to run."""
    drain: DrainStep.ValueType | None = None
    """Of the last broker."""


def registered(image: MetadataImage, role: Role) -> list[Node]:
    return [node for _, node in sorted(image.nodes.items()) if role in node.roles]


def can_count_brokers(image: MetadataImage) -> bool:
    """With a gap in their ids, a count could make the hook stop one that has not been drained."""
    brokers = registered(image, Role.DATA_PLANE)
    return bool(brokers) and brokers[-1].id - brokers[0].id == len(brokers) - 1


def step_of_brokers(image: MetadataImage, needed: int, most: int, own_drain: int | None) -> Step:
    """A broker that is down is not replaced, and only the drain of the broker `own_drain` is ever undone."""
    brokers = registered(image, Role.DATA_PLANE)
    count, last, lacking = len(brokers), brokers[-1], needed - sum(not each.draining for each in brokers)
    is_own = last.draining and last.id == own_drain
    if (lacking <= 0 or is_own) and last.draining and _can_go(image, last) and not _has_replicas(image, last):
        return Step(count - 1)  # It is too late to undo the drain: the hook may be stopping it.
    if lacking > 0 and is_own and last.is_active:
        return Step(count, DrainStep.DRAIN_STEP_UNDO)
    if lacking > 0:
        return Step(max(count, min(count + lacking, most)))
    if lacking < 0 and not last.draining and _can_go(image, last) and all(each.is_active for each in brokers):
        return Step(count, DrainStep.DRAIN_STEP_START)
    return Step(count)


def gateways_to_run(image: MetadataImage, needed: int) -> int:
    """Where they share their processes with brokers, they come and go with those."""
    gateways = registered(image, Role.GATEWAY)
    is_free = all(not each.is_broker and _can_go(image, each) for each in gateways[min(needed, len(gateways) - 1) :])
    return needed if gateways and is_free else len(gateways)


def _can_go(image: MetadataImage, node: Node) -> bool:
    is_reserved = any(node.id in each.broker_ids for each in image.tenants.values() if not each.is_deleted)
    return Role.CONTROLLER not in node.roles and not is_reserved


def _has_replicas(image: MetadataImage, broker: Node) -> bool:
    return any(broker.id in each.replicas for topic in image.topics.values() for each in topic.partitions)
