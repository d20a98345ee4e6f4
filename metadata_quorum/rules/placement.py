"""Chooses brokers for new partitions."""

from collections import Counter

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import MetadataImage


class Placement:
    """Even for each topic, and as even as that allows for the cluster. It counts what it has placed itself."""

    def __init__(self, image: MetadataImage) -> None:
        self._live = [broker.id for broker in image.live_brokers()]
        self._load = Counter(
            broker for topic in image.topics.values() for partition in topic.partitions for broker in partition.replicas
        )

    def place(self, partition_count: int) -> list[tuple[int, ...]]:
        """The replicas of each partition of one topic."""
        if not self._live:
            raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, "No broker is live, so no partition can be placed.")
        brokers = sorted(self._live, key=self._load.__getitem__)
        chosen = [brokers[index % len(brokers)] for index in range(partition_count)]
        self._load.update(chosen)
        return [(broker,) for broker in chosen]
