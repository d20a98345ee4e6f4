"""One cluster of a pipeline, as any Kafka client can work on it. Every method raises `PipelineFailed`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ClusterMetadata,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from headrace_core.pipeline.directory import Placement
from headrace_core.pipeline.errors import PipelineFailed

_TIMEOUT_S = 5


class Admin:
    def __init__(self, name: str, bootstrap: str, config: Mapping[str, str]) -> None:
        self._name = name
        own: dict[str, Any] = {"bootstrap.servers": bootstrap, "client.id": "headrace", "log_level": 0}
        own |= {"allow.auto.create.topics": False, "reconnect.backoff.max.ms": 500}
        with self._explained():
            self._client = AdminClient({**own, **config})

    def broker_count(self) -> int:
        return len(self._listing().brokers)

    def ensure_topic(self, name: str, wanted: Placement) -> None:
        """One that exists gets the settings and more partitions, but keeps its replicas."""
        config, existing = wanted.tier.preset.configs | wanted.config, self._listing().topics.get(name)
        with self._explained(f" with the topic {name}"):
            if existing is None:
                wish = NewTopic(name, wanted.partitions, wanted.tier.preset.replication_factor, config=config)
                self._client.create_topics([wish], request_timeout=_TIMEOUT_S)[name].result()
                return
            replicas = min(len(each.replicas) for each in existing.partitions.values())
            if replicas < (factor := wanted.tier.preset.replication_factor) and "diskless.enable" not in config:
                raise PipelineFailed(
                    f"On {self._name}, {name} has {replicas} replicas and its tier needs {factor}: reassign it first."
                )
            edits = [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in config.items()]
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=edits)
            self._client.incremental_alter_configs([resource], request_timeout=_TIMEOUT_S)[resource].result()
            if len(existing.partitions) < wanted.partitions:
                growth = [NewPartitions(name, wanted.partitions)]
                self._client.create_partitions(growth, request_timeout=_TIMEOUT_S)[name].result()

    def topic_id(self, name: str) -> str:
        """In hex."""
        with self._explained(f" with the topic {name}"):
            found = self._client.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT_S)[name].result()
        halves = found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits()
        return b"".join(half.to_bytes(8, signed=True) for half in halves).hex()

    def end_offsets(self, name: str) -> dict[int, int]:
        """By partition. It succeeds only if each has a leader that serves it."""
        return self._offsets(name, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def start_offsets(self, name: str) -> dict[int, int]:
        return self._offsets(name, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def committed_offsets(self, group: str, topic: str) -> dict[int, int]:
        with self._explained(f" with the group {group}"):
            wanted = [ConsumerGroupTopicPartitions(group)]
            found = self._client.list_consumer_group_offsets(wanted, request_timeout=_TIMEOUT_S)[group].result()
        return {each.partition: each.offset for each in found.topic_partitions if each.topic == topic}

    def commit_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        wish = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, *each) for each in offsets.items()])
        with self._explained(f" with the group {group}"):
            done = self._client.alter_consumer_group_offsets([wish], request_timeout=_TIMEOUT_S)[group].result()
            for error in filter(None, (each.error for each in done.topic_partitions)):
                raise KafkaException(error)

    def _offsets(self, name: str, spec: OffsetSpec) -> dict[int, int]:
        if (topic := self._listing().topics.get(name)) is None or not topic.partitions:
            raise PipelineFailed(f"The cluster {self._name} has no topic {name}.")
        with self._explained(f" with the topic {name}"):
            wanted = {TopicPartition(name, index): spec for index in topic.partitions}
            answers = self._client.list_offsets(wanted, request_timeout=_TIMEOUT_S)
            return {each.partition: answer.result().offset for each, answer in answers.items()}

    def _listing(self) -> ClusterMetadata:
        with self._explained():
            return self._client.list_topics(timeout=_TIMEOUT_S)

    @contextmanager
    def _explained(self, subject: str = "") -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
                raise PipelineFailed(f"The cluster {self._name} does not answer.") from None
            raise PipelineFailed(f"The cluster {self._name} fails{subject}: {error.str().removesuffix('.')}.") from None
