"""This broker's replicas, kept in step with the metadata."""

from typing import Final

from data_plane.log import LogStore
from data_plane.replica import Replica
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import Delta, MetadataImage
from headrace_core.topic_config import TopicConfigs


def not_leader() -> Refusal:
    return Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "This broker does not lead the partition at that epoch.")


class Replicas:
    def __init__(self, broker_id: int, store: LogStore, configs: TopicConfigs) -> None:
        self._broker_id: Final = broker_id
        self._store: Final = store
        self._configs: Final = configs
        self._by_topic: Final[dict[bytes, dict[int, Replica]]] = {}

    def leading(self, topic_id: bytes, partition: int, leader_epoch: int) -> Replica | None:
        """The replica, if it leads at exactly this epoch. Ask again after every `await`."""
        partitions = self._by_topic.get(topic_id)
        replica = None if partitions is None else partitions.get(partition)
        return replica if replica is not None and replica.leader_epoch == leader_epoch >= 0 else None

    def follow(self, image: MetadataImage, delta: Delta) -> None:
        for topic_id in delta.deleted_topics:
            for replica in self._by_topic.pop(topic_id, {}).values():
                replica.resign()
            self._store.delete_topic(topic_id)
        for topic_id, index in delta.partitions:
            topic = image.topics.get(topic_id)
            if topic is None or self._broker_id not in topic.partitions[index].replicas:
                continue
            log = self._store.log(
                topic.tenant, topic_id, topic.name, index, self._configs.with_overrides(topic.overrides)
            )
            log.admit_producers_below(topic.first_unseen_producer_id)
            replicas = self._by_topic.setdefault(topic_id, {})
            if index not in replicas:
                replicas[index] = Replica(log)
            partition = topic.partitions[index]
            if partition.leader == self._broker_id:
                replicas[index].lead(partition.leader_epoch)
            else:
                replicas[index].resign()

    def resign_all(self) -> None:
        for replicas in self._by_topic.values():
            for replica in replicas.values():
                replica.resign()
