"""The one place where records change metadata: for the controller and for every service, live and at start."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from headrace_core.errors import BrokenInvariant, invariant
from headrace_core.generated import metadata_pb2 as records
from headrace_core.listeners import PLAINTEXT, Listener
from headrace_core.metadata import tenants
from headrace_core.metadata.image import Delta, MetadataImage, Node, Partition, PendingRestore, ShardOwner, Topic
from headrace_core.metadata.versions import decode_range, version_of_record

_REMEMBERED_DELETIONS = 1000
_SHARED_STATES = 1024  # Partitions on the same brokers change together, so even thousands have few distinct states.


def apply_records(
    image: MetadataImage, changes: Iterable[records.MetadataRecord], offset: int, entry_hash: bytes
) -> tuple[MetadataImage, Delta]:
    """The image that follows from `changes`, at a cost in proportion to them."""
    draft = _Draft(image)
    for record in changes:
        draft.apply(record)
    return draft.finish(offset, entry_hash), draft.delta


@lru_cache(_SHARED_STATES)
def partition_state(partition: Partition) -> records.PartitionState:
    """The result is shared. A message that is given it takes a copy."""
    return records.PartitionState(
        replicas=partition.replicas,
        isr=partition.isr,
        leader=partition.leader,
        leader_epoch=partition.leader_epoch,
        partition_epoch=partition.partition_epoch,
        min_isr=partition.min_isr,
        eligible=partition.eligible,
        last_known=partition.last_known,
        adding=partition.adding,
        removing=partition.removing,
        throttle_bytes_per_s=partition.throttle_bytes_per_s,
    )


def _partition(state: records.PartitionState) -> Partition:
    return _decode_partition(state.SerializeToString())


@lru_cache(_SHARED_STATES)
def _decode_partition(encoded: bytes) -> Partition:
    state = records.PartitionState.FromString(encoded)
    return Partition(
        tuple(state.replicas[:]),  # Slicing a repeated field is several times faster than iterating over it.
        tuple(state.isr[:]),
        state.leader,
        state.leader_epoch,
        state.partition_epoch,
        state.min_isr,
        tuple(state.eligible[:]),
        tuple(state.last_known[:]),
        tuple(state.adding[:]),
        tuple(state.removing[:]),
        state.throttle_bytes_per_s,
    )


class _Draft:
    def __init__(self, image: MetadataImage) -> None:
        self.delta = Delta()
        self._cluster_id = image.cluster_id
        self._nodes = image.nodes
        self._topics = image.topics
        self._topics_by_name = image.topics_by_name
        self._next_producer_id = image.next_producer_id
        self._deleted_names = image.deleted_names
        self._broker_overrides = image.broker_overrides
        self._shard_owners = image.shard_owners
        self._cluster_version = image.cluster_version
        self._pending_restore = image.pending_restore
        self._epoch_base = image.epoch_base
        self._restore_findings = image.restore_findings
        self._tenants = image.tenants
        # A topic's partitions are copied once, however many of them change.
        self._edited_partitions: dict[bytes, list[Partition]] = {}

    def apply(self, record: records.MetadataRecord) -> None:
        match kind := record.WhichOneof("change"):
            case "version_finalized":
                invariant(record.version_finalized.version > self._cluster_version, "the cluster version only rises")
                self._cluster_version = record.version_finalized.version
            case "cluster_formed":
                invariant(not self._cluster_id, "a cluster is formed once")
                self._cluster_id = record.cluster_formed.cluster_id
            case "node_registered":
                self._register_node(record.node_registered)
            case "node_fenced":
                self._put_node(replace(self._nodes[record.node_fenced.node_id], fenced=True, live_from=0))
            case "node_unfenced":
                unfenced = record.node_unfenced
                self._put_node(replace(self._nodes[unfenced.node_id], fenced=False, live_from=unfenced.live_from))
            case "node_condition_changed":
                self._change_condition(record.node_condition_changed)
            case "node_forgotten":
                self._forget_node(record.node_forgotten.node_id)
            case "partitions_added":
                self._add_partitions(record.partitions_added)
            case "topic_created":
                self._create_topic(record.topic_created)
            case "topic_deleted":
                self._delete_topic(record.topic_deleted)
            case "topic_configured":
                self._configure_topic(record.topic_configured)
            case "broker_configured":
                self._configure_broker(record.broker_configured.broker_id, record.broker_configured.configs)
            case "shard_assigned":
                self._assign_shard(record.shard_assigned)
            case "partition_changed":
                self._change_partition(record.partition_changed)
            case "producer_ids_allocated":
                invariant(record.producer_ids_allocated.next_id > self._next_producer_id, "producer ids only rise")
                self._next_producer_id = record.producer_ids_allocated.next_id
            case "restore_begun":
                begun = record.restore_begun
                self._pending_restore = PendingRestore(begun.backup_offset, begun.backup_time_ms)
            case "restore_finished":
                self._finish_restore(record.restore_finished)
            case "action_noted":
                pass
            case _ if kind in tenants.KINDS:
                name = tenants.name_of(record)
                invariant((name in self._tenants) != (kind == "tenant_created"), "a tenant is created first, and once")
                self._tenants = self._tenants.insert(name, tenants.changed_by(self._tenants.get(name), record))
                self.delta.tenants.add(name)
            case _:
                raise BrokenInvariant("the metadata log holds only records that this version knows")
        invariant(version_of_record(kind) <= self._cluster_version, "a record waits for its cluster version")

    def finish(self, offset: int, entry_hash: bytes) -> MetadataImage:
        for topic_id, partitions in self._edited_partitions.items():
            self._put_topic(replace(self._topics[topic_id], partitions=tuple(partitions)))
        return MetadataImage(
            offset,
            entry_hash,
            self._cluster_id,
            self._nodes,
            self._topics,
            self._topics_by_name,
            self._next_producer_id,
            self._deleted_names,
            self._broker_overrides,
            self._shard_owners,
            self._cluster_version,
            self._pending_restore,
            self._epoch_base,
            self._restore_findings,
            self._tenants,
        )

    def _finish_restore(self, record: records.RestoreFinished) -> None:
        invariant(record.epoch_base > self._epoch_base, "the epochs of nodes only rise")
        self._pending_restore, self._epoch_base = None, record.epoch_base
        self._restore_findings = tuple(record.findings)

    def _register_node(self, record: records.NodeRegistered) -> None:
        given = record.registration
        listeners = (
            Listener(each.name, each.host, each.first_port, each.last_port, each.protocol or PLAINTEXT, each.is_agent)
            for each in given.listeners
        )
        self._put_node(
            Node(
                id=given.node_id,
                epoch=record.epoch,
                incarnation=given.incarnation,
                roles=tuple(given.roles),
                address=given.address,
                rack=given.rack,
                listeners=tuple(listeners),
                slot=record.slot,
                fenced=True,
                draining=given.node_id in self._nodes and self._nodes[given.node_id].draining,
                versions=decode_range(given.versions),
            )
        )

    def _change_condition(self, record: records.NodeConditionChanged) -> None:
        node = replace(self._nodes[record.node_id], stopping=record.stopping, disk_failed=record.disk_failed)
        self._put_node(replace(node, draining=record.draining, demoted=record.demoted))

    def _forget_node(self, node_id: int) -> None:
        self._nodes = {each: node for each, node in self._nodes.items() if each != node_id}
        self.delta.nodes.append(node_id)
        self._configure_broker(node_id, {})

    def _configure_broker(self, broker_id: int, configs: Mapping[str, str]) -> None:
        changed = {**self._broker_overrides, broker_id: tuple(sorted(configs.items()))}
        self._broker_overrides = {each: overrides for each, overrides in changed.items() if overrides}
        self.delta.has_configured_brokers = True

    def _assign_shard(self, record: records.ShardAssigned) -> None:
        owner = ShardOwner(record.node_id, record.node_epoch, record.epoch)
        self._shard_owners = {**self._shard_owners, (record.topic_id, record.shard): owner}

    def _put_node(self, node: Node) -> None:
        self._nodes = {**self._nodes, node.id: node}
        self.delta.nodes.append(node.id)

    def _create_topic(self, record: records.TopicCreated) -> None:
        invariant(record.topic_id not in self._topics, "topic ids are unique")
        invariant((record.tenant, record.name) not in self._topics_by_name, "a tenant's topic names are unique")
        overrides = tuple(sorted(record.configs.items()))
        partitions = tuple(map(_partition, record.partitions))
        topic = Topic(
            record.tenant, record.topic_id, record.name, overrides, partitions, record.first_unseen_producer_id
        )
        self._put_topic(topic)
        self.delta.partitions += [(topic.id, index) for index in range(len(topic.partitions))]

    def _configure_topic(self, record: records.TopicConfigured) -> None:
        self._put_topic(replace(self._topics[record.topic_id], overrides=tuple(sorted(record.configs.items()))))
        self.delta.configured_topics.append(record.topic_id)

    def _put_topic(self, topic: Topic) -> None:
        self._topics = self._topics.insert(topic.id, topic)
        self._topics_by_name = self._topics_by_name.insert((topic.tenant, topic.name), topic)

    def _delete_topic(self, record: records.TopicDeleted) -> None:
        self._deleted_names = (*self._deleted_names, (record.tenant, record.name))[-_REMEMBERED_DELETIONS:]
        if not record.topic_id:
            return
        topic = self._topics[record.topic_id]
        self._topics = self._topics.remove(topic.id)
        self._topics_by_name = self._topics_by_name.remove((topic.tenant, topic.name))
        self._edited_partitions.pop(topic.id, None)
        self.delta.deleted_topics.append(topic.id)

    def _partitions_to_edit(self, topic_id: bytes) -> list[Partition]:
        if topic_id not in self._edited_partitions:
            self._edited_partitions[topic_id] = list(self._topics[topic_id].partitions)
        return self._edited_partitions[topic_id]

    def _add_partitions(self, record: records.PartitionsAdded) -> None:
        partitions = self._partitions_to_edit(record.topic_id)
        for state in record.partitions:
            self.delta.partitions.append((record.topic_id, len(partitions)))
            partitions.append(_partition(state))

    def _change_partition(self, record: records.PartitionChanged) -> None:
        topic_id, index, changed = record.topic_id, record.partition, _partition(record.state)
        partitions = self._partitions_to_edit(topic_id)
        step = changed.partition_epoch - partitions[index].partition_epoch
        invariant(step == 1 or (step > 1 and self._pending_restore is not None), "a change builds on the last one")
        partitions[index] = changed
        self.delta.partitions.append((topic_id, index))
