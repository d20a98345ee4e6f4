"""Creates, grows and deletes topics."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from headrace_core.configs import Configs
from headrace_core.coordinator.kinds import SEQUENCERS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.fixed_settings import MAX_PARTITIONS_PER_REQUEST
from headrace_core.generated.controller_pb2 import (
    AddPartitionsRequest,
    Assignment,
    CreateTopicsRequest,
    NewTopic,
    NewTopicResult,
    Outcome,
    TopicGrowth,
)
from headrace_core.generated.metadata_pb2 import MetadataRecord, PartitionsAdded, TopicDeleted
from headrace_core.metadata.changes import partition_state
from headrace_core.metadata.image import DISKLESS_PARTITION, INTERNAL_TENANT, MetadataImage, Partition, Topic
from headrace_core.metadata.names import METADATA_TOPIC, TOPIC_NAME_RULE, is_legal_topic_name
from headrace_core.metadata.snapshots import topic_created
from headrace_core.metadata.versions import DISKLESS_FROM, require_version
from headrace_core.settings import Settings
from metadata_quorum.rules.decision import Decision, attempt_each, checked_size
from metadata_quorum.rules.partitions import new_partition
from metadata_quorum.rules.placement import Load, Placement
from metadata_quorum.rules.topic_policy import PartitionBudget, TopicPolicy

_UNSET = -1


def decide_create(
    image: MetadataImage, configs: Configs, request: CreateTopicsRequest
) -> Decision[list[NewTopicResult]]:
    """Each topic is created or refused by itself."""
    if (tenant := image.tenants.get(request.caller.tenant)) is not None and tenant.is_deleted:
        raise Refusal(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, "The tenant has been deleted.")
    _check_count(sum(max(1, _partition_count(wish, configs.own)) for wish in request.topics))
    creation = _Creation(image, request.caller.tenant, configs)
    results = []
    for wish in request.topics:
        try:
            partitions = creation.add(wish).partitions
            factor = len(partitions[0].replicas) or 1  # Clients are shown one replica of a diskless partition.
            results.append(NewTopicResult(partition_count=len(partitions), replication_factor=factor))
        except Refusal as refusal:
            results.append(NewTopicResult(error_code=refusal.code, error_message=refusal.message))
    return Decision([] if request.validate_only else creation.records, results)


def decide_add_partitions(
    image: MetadataImage, configs: Configs, request: AddPartitionsRequest
) -> Decision[list[Outcome]]:
    """The request names no topic twice."""
    _check_count(sum(max(0, growth.new_count - growth.old_count) for growth in request.topics))
    placement, budget, active, records = Placement(image), PartitionBudget(image), image.active_brokers(), []

    def grow(growth: TopicGrowth) -> None:
        topic = image.topics.get(growth.topic_id)
        if topic is None:
            raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic.")
        if growth.old_count < growth.new_count == len(topic.partitions):
            return
        if growth.new_count <= (count := len(topic.partitions)):
            message = f"The topic's partitions number {count}, and can only be added to."
            raise Refusal(ErrorCode.INVALID_PARTITIONS, message)
        if topic.is_diskless:
            added = _diskless_partitions(growth.new_count - count, growth.assignments)
        else:
            min_isr = configs.of_topic(image, topic.overrides).min_insync_replicas
            replicas = _added_replicas(image, topic, growth, placement.of(topic.tenant))
            added = tuple(new_partition(each, active, min_isr) for each in replicas)
        TopicPolicy(image, configs).check_growth(growth.new_count)
        addition = PartitionsAdded(topic_id=topic.id, partitions=map(partition_state, added))
        record = checked_size(MetadataRecord(partitions_added=addition))
        budget.spend(topic.tenant, len(added))
        records.append(record)

    outcomes = attempt_each(request.topics, grow)
    return Decision([] if request.validate_only else records, outcomes)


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

    def __init__(self, image: MetadataImage, tenant: str, configs: Configs) -> None:
        self.records: list[MetadataRecord] = []
        self._image = image
        self._tenant = tenant
        self._configs = configs
        self._settings = configs.own
        self._placement = Placement(image).of(tenant)
        self._budget = PartitionBudget(image)
        self._active = image.active_brokers()
        self._has_sequencers = SEQUENCERS.topic(image) is not None
        self._names = {_folded(topic.name): topic.name for topic in image.topics.values() if topic.tenant == tenant}

    def add(self, wish: NewTopic) -> Topic:
        if (repeated := self._image.topics.get(wish.topic_id)) is not None:
            return repeated
        self._check_name(wish.name)
        config = self._configs.check_topic(self._image, wish.configs)
        if config.diskless_enable:
            partitions = _diskless_partitions(_partition_count(wish, self._settings), wish.assignments)
        else:
            min_isr = config.min_insync_replicas
            partitions = tuple(new_partition(replicas, self._active, min_isr) for replicas in self._replicas(wish))
        unseen_from = self._image.next_producer_id if (self._tenant, wish.name) in self._image.deleted_names else 0
        overrides = tuple(sorted(wish.configs.items()))
        topic = Topic(self._tenant, wish.topic_id, wish.name, overrides, partitions, unseen_from)
        TopicPolicy(self._image, self._configs).check_new(topic)
        record = checked_size(topic_created(topic))
        needed = self._sequencer_records(topic.id) if topic.is_diskless and not self._has_sequencers else []
        self._budget.spend(self._tenant, len(partitions))
        self.records += [*needed, record]
        self._has_sequencers |= topic.is_diskless
        self._names[_folded(topic.name)] = topic.name
        return topic

    def _sequencer_records(self, first_topic_id: bytes) -> list[MetadataRecord]:
        """Their state topic comes with the first diskless topic, whose id is as good a source of a new one as any."""
        require_version(DISKLESS_FROM, self._image.cluster_version)
        topic_id = blake2b(first_topic_id, digest_size=len(first_topic_id)).digest()
        wish = NewTopic(topic_id=topic_id, name=SEQUENCERS.topic_name, configs=SEQUENCERS.topic_configs)
        wish.partition_count, wish.replication_factor = SEQUENCERS.topic_shape(self._settings)
        creation = _Creation(self._image, INTERNAL_TENANT, self._configs)
        try:
            creation.add(wish)
        except Refusal as refusal:
            raise Refusal(refusal.code, f"{wish.name} cannot be created. {refusal.message}") from None
        return creation.records

    def _check_name(self, name: str) -> None:
        if not is_legal_topic_name(name):
            raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, TOPIC_NAME_RULE)
        if name == METADATA_TOPIC:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"The name '{name}' is the quorum's.")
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
            return _assigned_replicas(self._image, self._placement, wish.assignments, 0)
        unset = wish.replication_factor == _UNSET
        factor = self._settings.default_replication_factor if unset else wish.replication_factor
        return self._placement.place(_at_least_one(_partition_count(wish, self._settings)), factor, Load())


def _diskless_partitions(count: int, assignments: Sequence[Assignment]) -> tuple[Partition, ...]:
    """A replication factor is ignored, since many programs always send one."""
    if assignments:
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, "A diskless topic has no replicas.")
    return (DISKLESS_PARTITION,) * _at_least_one(count)


def _at_least_one(partition_count: int) -> int:
    if partition_count < 1:
        raise Refusal(ErrorCode.INVALID_PARTITIONS, "A topic has at least one partition.")
    return partition_count


def _assigned_replicas(
    image: MetadataImage, placement: Placement, assignments: Sequence[Assignment], first: int
) -> list[tuple[int, ...]]:
    by_partition = {assignment.partition: tuple(assignment.replicas) for assignment in assignments}
    if sorted(by_partition) != list(range(first, first + len(assignments))):
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"Assign each partition once, counting from {first}.")
    if len({len(replicas) for replicas in by_partition.values()}) > 1:
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, "Give every partition the same number of replicas.")
    active = image.active_brokers()
    for partition, replicas in by_partition.items():
        placement.check(replicas)
        if active.isdisjoint(replicas):
            raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"No replica of partition {partition} is live.")
    return [replicas for _, replicas in sorted(by_partition.items())]


def _added_replicas(
    image: MetadataImage, topic: Topic, growth: TopicGrowth, placement: Placement
) -> list[tuple[int, ...]]:
    count, factor = len(topic.partitions), len(topic.partitions[0].target)
    if not growth.assignments:
        return placement.place(growth.new_count - count, factor, Load(topic.partitions))
    assigned = _assigned_replicas(image, placement, growth.assignments, count)
    if (len(assigned), len(assigned[0])) != (growth.new_count - count, factor):
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"Assign each new partition as many replicas as {factor}.")
    return assigned


def _check_count(partition_count: int) -> None:
    if partition_count > MAX_PARTITIONS_PER_REQUEST:
        raise Refusal(
            ErrorCode.POLICY_VIOLATION, f"One request creates at most {MAX_PARTITIONS_PER_REQUEST} partitions."
        )


def _partition_count(wish: NewTopic, settings: Settings) -> int:
    if wish.assignments:
        return len(wish.assignments)
    return settings.num_partitions if wish.partition_count == _UNSET else wish.partition_count


def _folded(name: str) -> str:
    """Kafka's tools take names that differ only in these two characters for one topic's."""
    return name.replace(".", "_")
