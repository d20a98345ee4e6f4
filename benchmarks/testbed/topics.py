"""Creates, inspects and deletes topics on any cluster that speaks Kafka's protocol."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.waiting import wait_until

_TIMEOUT_S = 30

# What a cluster may say of a partition that it has created and does not serve yet.
_NOT_SERVED_YET = {
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError._NOENT,  # The client asked a broker that has not heard of the topic.
}


def client_config(bootstrap: str, user: str = "", authority: Path | None = None) -> dict[str, Any]:
    """For librdkafka. Without a user it does not log in, and a user's password is its name."""
    config = {"bootstrap.servers": bootstrap}
    if authority:
        config |= {"security.protocol": "SSL", "ssl.ca.location": str(authority)}
    if user:
        config |= {"security.protocol": "SASL_SSL" if authority else "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
        config |= {"sasl.username": user, "sasl.password": user}
    return config


class Topics:
    def __init__(self, bootstrap: str, user: str = "", authority: Path | None = None) -> None:
        self.config = client_config(bootstrap, user, authority)
        # A failure reaches the caller as an exception, so the client's log would only repeat it.
        self._admin = AdminClient(
            self.config | {"allow.auto.create.topics": False, "reconnect.backoff.max.ms": 200},
            logger=logging.getLogger(__name__),
        )

    def create(
        self, topic: str, partitions: int = 1, replication_factor: int = 1, config: Mapping[str, str] | None = None
    ) -> None:
        """Returns once every partition is served. Apache Kafka can name a leader that does not have the log yet."""
        request = NewTopic(topic, partitions, replication_factor, config=dict(config or {}))
        self._admin.create_topics([request], request_timeout=_TIMEOUT_S)[topic].result()
        self.await_end_offsets(topic, partitions)

    def configure(self, topic: str, config: Mapping[str, str]) -> None:
        edits = [ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in config.items()]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=edits)
        self._admin.incremental_alter_configs([resource], request_timeout=_TIMEOUT_S)[resource].result()

    def delete(self, topic: str) -> None:
        self._admin.delete_topics([topic], request_timeout=_TIMEOUT_S)[topic].result()

    def end_offsets(
        self, topic: str, partitions: int, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED
    ) -> list[int]:
        """For a partition whose leader has not answered, librdkafka may give a negative offset and no error."""
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        request = {TopicPartition(topic, partition): latest for partition in range(partitions)}
        answers = self._admin.list_offsets(request, isolation_level=isolation, request_timeout=_TIMEOUT_S)
        return [answers[partition].result().offset for partition in request]

    def await_end_offsets(self, topic: str, partitions: int) -> list[int]:
        """It asks again while a leader is missing or moving."""
        ends: list[int] = []

        def has_them() -> bool:
            ends[:] = self._end_offsets_if_served(topic, partitions)
            return bool(ends)

        wait_until(has_them, f"every partition of {topic} to answer ListOffsets")
        return ends

    def is_stable(self, topic: str, partitions: int) -> bool:
        """Whether the last stable offset of every partition is its high watermark."""
        stable = self.end_offsets(topic, partitions, IsolationLevel.READ_COMMITTED)
        return min(stable) >= 0 and stable == self.end_offsets(topic, partitions)

    def read_committed(self, topic: str, partitions: int) -> list[list[Message]]:
        """The records of each partition up to its last stable offset, without the aborted ones."""
        config = self.config | {"group.id": "unused", "enable.auto.commit": False}
        config |= {"isolation.level": "read_committed", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        records: dict[int | None, list[Message]] = {index: [] for index in range(partitions)}
        unfinished = set(records)
        with contextlib.closing(Consumer(config, logger=logging.getLogger(__name__))) as consumer:
            consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(partitions)])
            while unfinished:
                if (message := consumer.poll(_TIMEOUT_S)) is None:
                    raise TestbedError(f"The partitions {unfinished} of {topic} could not be read to their ends.")
                if (error := message.error()) is None:
                    records[message.partition()].append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(error)
        return list(records.values())

    def leaders(self, topic: str) -> list[int]:
        """Of each partition; -1 where there is none."""
        listed = self._admin.list_topics(topic, timeout=_TIMEOUT_S).topics[topic].partitions
        return [partition.leader for _, partition in sorted(listed.items())]

    def are_in_sync(self, brokers: int) -> bool:
        """Whether that many brokers are live, and no replica is out of its ISR."""
        listed = self._admin.list_topics(timeout=_TIMEOUT_S)
        partitions = [each for topic in listed.topics.values() for each in topic.partitions.values()]
        return len(listed.brokers) == brokers and all(len(each.isrs) == len(each.replicas) for each in partitions)

    def is_served(self, topic: str, partitions: int) -> bool:
        return bool(self._end_offsets_if_served(topic, partitions))

    def _end_offsets_if_served(self, topic: str, partitions: int) -> list[int]:
        # Asked for a topic that its broker does not know yet, list_offsets waits a second before it looks again.
        if sum(leader >= 0 for leader in self.leaders(topic)) < partitions:
            return []
        try:
            ends = self.end_offsets(topic, partitions)
        except KafkaException as refusal:
            if refusal.args[0].code() in _NOT_SERVED_YET:
                return []
            raise
        return ends if min(ends) >= 0 else []
