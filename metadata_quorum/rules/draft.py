"""The partition changes of one decision."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import MetadataRecord, PartitionChanged
from headrace_core.metadata.changes import partition_state
from headrace_core.metadata.image import MetadataImage, Node, Partition, PartitionKey, Topic
from metadata_quorum.rules.partitions import settle


class Draft:
    """It settles each partition that it is given, and raises the epochs. `changed_nodes` are seen as they will be."""

    def __init__(self, image: MetadataImage, configs: Configs, changed_nodes: Iterable[Node] = ()) -> None:
        self.records: list[MetadataRecord] = []
        nodes = {**image.nodes, **{node.id: node for node in changed_nodes}}.values()
        self.active = frozenset(node.id for node in nodes if node.is_active)
        self._live = frozenset(node.id for node in nodes if not node.fenced)
        self._image = image
        self._configs = configs
        self._changed: dict[PartitionKey, Partition] = {}

    def get(self, topic_id: bytes, index: int) -> Partition | None:
        return self._changed.get((topic_id, index)) or self._image.partition(topic_id, index)

    def require(self, topic_id: bytes, index: int) -> Partition:
        partition = self.get(topic_id, index)
        if partition is None:
            raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such partition.")
        return partition

    def put(self, topic_id: bytes, index: int, partition: Partition) -> None:
        """A partition that differs only in a raised epoch is a change too."""
        old = self.require(topic_id, index)
        self._record(topic_id, index, self._successor(old, partition, self._min_isr(self._image.topics[topic_id])))

    def change_all(self, change: Callable[[Partition], Partition] = lambda partition: partition) -> None:
        successor = cache(lambda old, min_isr: self._successor(old, change(old), min_isr))
        for topic in self._image.sorted_topics():
            min_isr = self._min_isr(topic)
            for index, partition in enumerate(topic.partitions):
                self._record(topic.id, index, successor(partition, min_isr))

    def settle_topic(self, topic: Topic) -> None:
        for index, partition in enumerate(topic.partitions):
            self.put(topic.id, index, partition)

    def _min_isr(self, topic: Topic) -> int:
        return self._configs.of_topic(self._image, topic.overrides).min_insync_replicas

    def _successor(self, old: Partition, new: Partition, min_isr_setting: int) -> Partition | None:
        new = settle(new, self.active, self._live, min_isr_setting)
        if new == old:
            return None
        # A replica that is removed and added again must not be taken for its former self.
        has_new_leadership = new.leader != old.leader or len(new.replicas) < len(old.replicas)
        leader_epoch = old.leader_epoch + 1 if has_new_leadership else new.leader_epoch
        return replace(new, leader_epoch=leader_epoch, partition_epoch=old.partition_epoch + 1)

    def _record(self, topic_id: bytes, index: int, new: Partition | None) -> None:
        if new is not None:
            self._changed[topic_id, index] = new
            changed = PartitionChanged(topic_id=topic_id, partition=index, state=partition_state(new))
            self.records.append(MetadataRecord(partition_changed=changed))
