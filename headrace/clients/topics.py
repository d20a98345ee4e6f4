"""Works on topics as any Kafka client would."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from headrace.clients.kafka import TIMEOUT_S, KafkaClient, explained
from headrace.errors import CommandFailed

_SILENCE_S = 10  # Longer than a change of leader takes.
_POLL_S = 0.2  # Python sees Ctrl-C only between polls.
_SET, _DELETE = AlterConfigOpType.SET, AlterConfigOpType.DELETE
_GIVEN_TO_THE_TOPIC = ConfigSource.DYNAMIC_TOPIC_CONFIG.value

Record = tuple[bytes | None, bytes | None]


@dataclass(frozen=True)
class PartitionDescription:
    """None stands for what is not known: the leader, or an offset that a new leader cannot vouch for yet."""

    index: int
    leader: int | None
    replicas: list[int]
    isr: list[int]
    start_offset: int | None
    end_offset: int | None


class TopicClient(KafkaClient):
    def names(self) -> list[str]:
        return sorted(self._listing.topics)

    def create(self, name: str, partitions: int, replication_factor: int, configs: Mapping[str, str]) -> None:
        with explained(f"Cannot create {name}"):
            wish = NewTopic(name, partitions, replication_factor, config=dict(configs))
            self._admin.create_topics([wish], request_timeout=TIMEOUT_S)[name].result()

    def delete(self, name: str) -> None:
        with explained(f"Cannot delete {name}"):
            self._admin.delete_topics([name], request_timeout=TIMEOUT_S)[name].result()

    def configure(self, name: str, changes: Mapping[str, str | None]) -> None:
        """None returns a setting to its default."""
        edits = [
            ConfigEntry(key, value, incremental_operation=_DELETE if value is None else _SET)
            for key, value in changes.items()
        ]
        with explained(f"Cannot alter {name}"):
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=edits)
            self._admin.incremental_alter_configs([resource], request_timeout=TIMEOUT_S)[resource].result()

    def grow(self, name: str, partitions: int, validate_only: bool = False) -> None:
        with explained(f"Cannot alter {name}"):
            wishes = [NewPartitions(name, partitions)]
            self._admin.create_partitions(wishes, request_timeout=TIMEOUT_S, validate_only=validate_only)[name].result()

    def settings(self, name: str) -> dict[str, tuple[str, bool]]:
        """Each setting's value, and whether the topic was given it."""
        with explained(f"Cannot describe {name}"):
            resource = ConfigResource(ResourceType.TOPIC, name)
            entries = self._admin.describe_configs([resource], request_timeout=TIMEOUT_S)[resource].result()
        return {key: (each.value, each.source == _GIVEN_TO_THE_TOPIC) for key, each in sorted(entries.items())}

    def trim(self, name: str, partitions: Iterable[int], before: int | None) -> dict[int, int]:
        """Returns each partition's new start. It deletes nothing if it can tell that a partition would refuse."""
        described = {each.index: each for each in self.describe(name)}
        wanted = sorted(set(partitions) or described)
        if self.settings(name)["cleanup.policy"][0] == "compact":
            raise CommandFailed(f"Cannot trim {name}: its cleanup.policy is 'compact', without 'delete'.")
        for index in wanted:
            if index not in described:
                raise CommandFailed(f"{name} has no partition {index}.")
            if described[index].leader is None:
                raise CommandFailed(f"Cannot trim {name}: partition {index} has no leader.")
            if before is not None and (end := described[index].end_offset) is not None and before > end:
                raise CommandFailed(f"Cannot trim {name}: partition {index} ends at offset {end}.")
        offsets = [TopicPartition(name, index, OFFSET_END if before is None else before) for index in wanted]
        with explained(f"Cannot trim {name}"):
            answers = self._admin.delete_records(offsets, request_timeout=2 * TIMEOUT_S, operation_timeout=TIMEOUT_S)
            return {each.partition: answer.result().low_watermark for each, answer in answers.items()}

    def describe(self, name: str) -> list[PartitionDescription]:
        partitions = sorted(self._topic(name).partitions.items())
        led = [index for index, partition in partitions if partition.leader >= 0]
        with explained(f"Cannot describe {name}"):
            starts = self._offsets(name, led, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
            ends = self._offsets(name, led, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return [
            PartitionDescription(
                index,
                each.leader if index in led else None,
                each.replicas,
                each.isrs,
                starts.get(index),
                ends.get(index),
            )
            for index, each in partitions
        ]

    def produce(self, name: str, records: Iterable[Record]) -> int:
        """Returns how many were stored. It stops at the first failure, and then says how many were."""
        producer = Producer(self._config | {"enable.idempotence": True, "message.timeout.ms": TIMEOUT_S * 1000})
        deliveries = _Deliveries()
        try:
            with explained(f"Cannot write to {name}"):
                try:
                    for key, value in records:
                        _enqueue(producer, name, key, value, deliveries)
                        deliveries.check()
                finally:
                    while producer.flush(_POLL_S):
                        pass
                deliveries.check()
        except CommandFailed as failure:
            raise CommandFailed(f"{failure} Records written: {deliveries.stored}.") from None
        return deliveries.stored

    def messages(self, name: str, follow: bool) -> Iterator[Message]:
        """From the beginning of every partition, and unless it is to `follow` them, up to their ends."""
        unfinished = set(self._topic(name).partitions)
        config = {"group.id": "headrace", "enable.auto.commit": False, "enable.partition.eof": not follow}
        with closing(Consumer(self._config | config)) as consumer, explained(f"Cannot read {name}"):
            consumer.assign([TopicPartition(name, index, OFFSET_BEGINNING) for index in unfinished])
            heard_at = time.monotonic()
            while unfinished:
                if (message := consumer.poll(_POLL_S)) is None:
                    if not follow and time.monotonic() - heard_at > _SILENCE_S:
                        silent = ", ".join(map(str, sorted(unfinished)))
                        raise CommandFailed(f"Cannot read all of {name}: no leader answers for partition {silent}.")
                    continue
                if (error := message.error()) is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # It never uses the group.
                    raise KafkaException(error)
                heard_at = time.monotonic()


class _Deliveries:
    def __init__(self) -> None:
        self.stored = 0
        self._failure: KafkaError | None = None

    def note(self, error: KafkaError | None, message: object) -> None:
        self.stored += error is None
        self._failure = self._failure or error

    def check(self) -> None:
        if self._failure is not None:
            raise KafkaException(self._failure)


def _enqueue(producer: Producer, name: str, key: bytes | None, value: bytes | None, deliveries: _Deliveries) -> None:
    while True:
        try:
            producer.produce(name, value, key, on_delivery=deliveries.note)
        except BufferError:
            producer.poll(_POLL_S)
        else:
            producer.poll(0)
            return
