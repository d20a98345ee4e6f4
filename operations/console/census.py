"""How each partition, topic and broker of an image stands."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

from headrace_core.metadata.image import INTERNAL_TENANT, NO_LEADER, MetadataImage, Node, Partition, Topic
from headrace_core.tasks import in_turns

PER_TURN = 500
"""Of partitions or rows: a few milliseconds' work, since brokers may share the loop."""


class Condition(IntEnum):
    """From the worst."""

    OFFLINE = 0
    BELOW_MINIMUM = 1
    UNDER_REPLICATED = 2
    MOVING = 3
    IN_SYNC = 4
    DISKLESS = 5

    @staticmethod
    def of(partition: Partition) -> "Condition":
        if partition.leader < 0:
            return Condition.OFFLINE if partition.leader == NO_LEADER else Condition.DISKLESS
        if len(partition.isr) < partition.min_isr:
            return Condition.BELOW_MINIMUM
        if not partition.is_moving:
            return Condition.UNDER_REPLICATED if len(partition.isr) < len(partition.replicas) else Condition.IN_SYNC
        is_short = set(partition.replicas) - {*partition.isr, *partition.adding}
        return Condition.UNDER_REPLICATED if is_short else Condition.MOVING

    @property
    def words(self) -> str:
        return ("offline", "below minimum ISR", "under-replicated", "moving", "in sync", "diskless")[self]

    @property
    def tone(self) -> str:
        return ("bad", "bad", "warn", "info", "good", "info")[self]

    @property
    def is_ailing(self) -> bool:
        return self < Condition.MOVING


@dataclass
class Census:
    image: MetadataImage
    topics: list[Topic] = field(default_factory=list)
    """By tenant and name, and the internal ones last."""
    conditions: dict[bytes, list[Condition]] = field(default_factory=dict)
    """By topic id, of each partition."""
    totals: Counter[Condition] = field(default_factory=Counter)
    replicas: Counter[int] = field(default_factory=Counter)
    leaders: Counter[int] = field(default_factory=Counter)
    follows: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By leader and follower."""
    trails: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Those of them that are out of sync."""


async def take_census(image: MetadataImage) -> Census:
    census = Census(image, sorted(image.sorted_topics(), key=lambda topic: topic.tenant == INTERNAL_TENANT))
    shapes = Counter[tuple[int, tuple[int, ...], tuple[int, ...]]]()
    async for topic_id, each in in_turns(((t.id, each) for t in census.topics for each in t.partitions), PER_TURN):
        census.conditions.setdefault(topic_id, []).append(condition := Condition.of(each))
        census.totals[condition] += 1
        shapes[each.leader, each.replicas, each.isr] += 1
    async for (leader, replicas, isr), count in in_turns(shapes.items(), PER_TURN):
        census.leaders[leader] += count
        for broker in replicas:
            census.replicas[broker] += count
            if broker != leader:
                census.follows[leader, broker] += count
                census.trails[leader, broker] += count * (broker not in isr)
    return census


def state_of(node: Node) -> tuple[str, str]:
    """In words, and as a tone."""
    if node.fenced or node.disk_failed:
        return "down" if node.fenced else "disk failed", "bad"
    marks = [name for name in ("stopping", "draining", "demoted") if getattr(node, name)]
    return ", ".join(marks) or "live", "warn" if marks else "good"
