"""Creates and deletes topics."""

from collections.abc import Iterable, Sequence

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import Assignment, CreateTopicsRequest, NewTopic, NewTopicResult
from headrace_core.generated.metadata_pb2 import MetadataRecord, TopicDeleted
from headrace_core.metadata.image import MetadataImage, Partition, Topic
from headrace_core.metadata.names import TOPIC_NAME_RULE, is_legal_topic_name
from headrace_core.metadata.snapshots import topic_created
from headrace_core.settings import MAX_PARTITIONS_PER_REQUEST, Settings
from metadata_quorum.rules.decision import MAX_RECORD_BYTES, Decision
from metadata_quorum.rules.placement import Placement

MAX_REPLICATION_FACTOR = 1
_UNSET = -1


def decide_create(
    image: MetadataImage, request: CreateTopicsRequest, settings: Settings
) -> Decision[list[NewTopicResult]]:
    """Each topic is created or refused by itself."""
    if sum(max(1, _partition_count(wish, settings)) for wish in request.topics) > MAX_PARTITIONS_PER_REQUEST:
        raise Refusal(
            ErrorCode.POLICY_VIOLATION, f"One request creates at most {MAX_PARTITIONS_PER_REQUEST} partitions."
        )
    creation = _Creation(image, request.caller.tenant, settings)
    results = []
    for wish in request.topics:
        try:
            partitions = creation.add(wish).partitions
            results.append(
                NewTopicResult(partition_count=len(partitions), replication_factor=len(partitions[0].replicas))
            )
        except Refusal as refusal:
            results.append(NewTopicResult(error_code=refusal.code, error_message=refusal.message))
    return Decision([] if request.validate_only else creation.records, results)


def decide_delete(image: MetadataImage, tenant: str, topic_ids: Iterable[bytes], settings: Settings) -> Decision[None]:
    if not settings.delete_topic_enable:
        raise Refusal(ErrorCode.TOPIC_DELETION_DISABLED, "Topics cannot be deleted: 'delete.topic.enable' is false.")
    records = [
        MetadataRecord(topic_deleted=TopicDeleted(tenant=tenant, topic_id=topic.id, name=topic.name))
        for topic_id in dict.fromkeys(topic_ids)
        if (topic := image.topics.get(topic_id)) is not None and topic.tenant == tenant
    ]
    return Decision(records, None)


class _Creation:
    """The topics of one request so far."""

    def __init__(self, image: MetadataImage, tenant: str, settings: Settings) -> None:
        self.records: list[MetadataRecord] = []
        self._image = image
        self._tenant = tenant
        self._settings = settings
        self._placement = Placement(image)
        self._names = {_folded(topic.name): topic.name for topic in image.topics.values() if topic.tenant == tenant}

    def add(self, wish: NewTopic) -> Topic:
        if (repeated := self._image.topics.get(wish.topic_id)) is not None:
            return repeated
        self._check_name(wish.name)
        self._settings.topic_defaults.overridden_by(wish.configs)
        partitions = tuple(Partition(replicas, isr=replicas, leader=replicas[0]) for replicas in self._replicas(wish))
        unseen_from = self._image.next_producer_id if (self._tenant, wish.name) in self._image.deleted_names else 0
        overrides = tuple(sorted(wish.configs.items()))
        topic = Topic(self._tenant, wish.topic_id, wish.name, overrides, partitions, unseen_from)
        record = topic_created(topic)
        if record.ByteSize() > MAX_RECORD_BYTES:
            raise Refusal(ErrorCode.POLICY_VIOLATION, f"A topic's metadata takes at most {MAX_RECORD_BYTES} bytes.")
        self.records.append(record)
        self._names[_folded(topic.name)] = topic.name
        return topic

    def _check_name(self, name: str) -> None:
        if not is_legal_topic_name(name):
            raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, TOPIC_NAME_RULE)
        taken = self._names.get(_folded(name))
        if taken == name:
            raise Refusal(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        if taken is not None:
            raise Refusal(
                ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic '{name}' differs from '{taken}' only in '.' and '_'."
            )

    def _replicas(self, wish: NewTopic) -> list[tuple[int, ...]]:
        if wish.assignments:
            if (wish.partition_count, wish.replication_factor) != (_UNSET, _UNSET):
                raise Refusal(
                    ErrorCode.INVALID_REQUEST, "Give either assignments, or a partition count and a replication factor."
                )
            return self._assigned_replicas(wish.assignments)
        unset = wish.replication_factor == _UNSET
        _check_factor(self._settings.default_replication_factor if unset else wish.replication_factor)
        partition_count = _partition_count(wish, self._settings)
        if partition_count < 1:
            raise Refusal(ErrorCode.INVALID_PARTITIONS, "A topic has at least one partition.")
        return self._placement.place(partition_count)

    def _assigned_replicas(self, assignments: Sequence[Assignment]) -> list[tuple[int, ...]]:
        by_partition = {assignment.partition: tuple(assignment.replicas) for assignment in assignments}
        if sorted(by_partition) != list(range(len(assignments))):
            raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, "Assign each partition once, counting from 0.")
        live = {broker.id for broker in self._image.live_brokers()}
        for partition, replicas in by_partition.items():
            if not replicas or len(set(replicas)) < len(replicas) or not live.issuperset(replicas):
                raise Refusal(
                    ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                    f"Partition {partition} needs distinct replicas among the live brokers {sorted(live)}.",
                )
            _check_factor(len(replicas))
        return [by_partition[partition] for partition in range(len(assignments))]


def _partition_count(wish: NewTopic, settings: Settings) -> int:
    if wish.assignments:
        return len(wish.assignments)
    return settings.num_partitions if wish.partition_count == _UNSET else wish.partition_count


def _check_factor(replication_factor: int) -> None:
    if not 1 <= replication_factor <= MAX_REPLICATION_FACTOR:
        raise Refusal(
            ErrorCode.INVALID_REPLICATION_FACTOR,
            f"The replication factor cannot be {replication_factor}: Headrace keeps one replica of each partition.",
        )


def _folded(name: str) -> str:
    """Kafka's tools take names that differ only in these two characters for one topic's."""
    return name.replace(".", "_")
