"""The canary's topic has a partition for each broker to lead. No I/O."""

from collections.abc import Iterator

from headrace_core.generated.controller_pb2 import PlannedMove
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Topic
from headrace_core.settings import Settings

NAME = "__canary"
_MAX_REPLICAS = 3


def replication_factor(settings: Settings) -> int:
    """No more than other topics get unasked, or this one alone would keep a cluster from shrinking."""
    usual = max(settings.default_replication_factor, settings.offsets_topic_replication_factor)
    return min(_MAX_REPLICAS, settings.cluster_brokers, usual)


def configs(factor: int) -> dict[str, str]:
    """Nobody can delete the topic, so a sole replica on a broker that is gone for good must not hold up its drain."""
    return {
        "cleanup.policy": "delete",
        "retention.ms": "3600000",
        "segment.ms": "3600000",
        "preallocate": "false",
        "unclean.leader.election.enable": "true" if factor == 1 else "false",
    }


def find(image: MetadataImage) -> Topic | None:
    return image.topics_by_name.get((INTERNAL_TENANT, NAME))


def hosts(image: MetadataImage) -> list[int]:
    return [node.id for node in image.live_brokers() if node.is_active and not node.draining]


def moves_to_cover(image: MetadataImage, topic: Topic) -> Iterator[PlannedMove]:
    """Gives each broker that is first in no partition one whose first has another."""
    firsts = [each.target[0] for each in topic.partitions]
    spare = [index for index, first in enumerate(firsts) if first in firsts[:index]]
    for broker, index in zip((each for each in hosts(image) if each not in firsts), spare, strict=False):
        old = topic.partitions[index].replicas
        alike = [each for each in old if image.nodes[each].rack == image.nodes[broker].rack]
        leaving = broker if broker in old else (alike or old)[0]
        new = [broker, *(each for each in old if each != leaving)]
        yield PlannedMove(topic_id=topic.id, partition=index, old_replicas=old, new_replicas=new)
