"""An image as the fewest records that build it."""

import asyncio
from collections.abc import Iterable, Iterator

from headrace_core.generated import metadata_pb2 as records
from headrace_core.listeners import PLAINTEXT, Listener
from headrace_core.metadata import tenants
from headrace_core.metadata.changes import apply_records, partition_state
from headrace_core.metadata.image import MetadataImage, Node, PartitionKey, ShardOwner, Topic
from headrace_core.metadata.versions import FIRST, encode_range

_BYTES_PER_TURN = 16 * 1024


def restore(snapshot: records.Snapshot) -> MetadataImage:
    image, _ = apply_records(MetadataImage(), snapshot.records, snapshot.offset, snapshot.entry_hash)
    return image


async def take_snapshot(image: MetadataImage) -> records.Snapshot:
    """It lets the loop do other work between the parts of a large one."""
    snapshot = records.Snapshot()
    for part in snapshot_parts(image, _BYTES_PER_TURN):
        snapshot.MergeFrom(part)
        await asyncio.sleep(0)
    return snapshot


def snapshot_parts(image: MetadataImage, part_bytes: int) -> Iterator[records.Snapshot]:
    """At least one part. Merged in order, they are the whole snapshot."""
    for group in group_by_size(_records_of(image), part_bytes):
        yield records.Snapshot(offset=image.offset, entry_hash=image.entry_hash, records=group)


def group_by_size(changes: Iterable[records.MetadataRecord], max_bytes: int) -> Iterator[list[records.MetadataRecord]]:
    """Runs of records that fit in `max_bytes`. A larger record is a run of its own."""
    group: list[records.MetadataRecord] = []
    group_bytes = 0
    for record in changes:
        size = record.ByteSize()
        if group and group_bytes + size > max_bytes:
            yield group
            group, group_bytes = [], 0
        group.append(record)
        group_bytes += size
    if group:
        yield group


def version_finalized(version: int) -> records.MetadataRecord:
    return records.MetadataRecord(version_finalized=records.VersionFinalized(version=version))


def topic_created(topic: Topic) -> records.MetadataRecord:
    created = records.TopicCreated(
        tenant=topic.tenant,
        topic_id=topic.id,
        name=topic.name,
        configs=dict(topic.overrides),
        partitions=map(partition_state, topic.partitions),
        first_unseen_producer_id=topic.first_unseen_producer_id,
    )
    return records.MetadataRecord(topic_created=created)


def node_registered(node: Node) -> records.MetadataRecord:
    registration = records.Registration(
        node_id=node.id,
        incarnation=node.incarnation,
        roles=node.roles,
        address=node.address,
        rack=node.rack,
        listeners=map(advertised, node.listeners),
        versions=encode_range(node.versions),
    )
    registered = records.NodeRegistered(registration=registration, epoch=node.epoch, slot=node.slot)
    return records.MetadataRecord(node_registered=registered)


def node_condition(node: Node) -> records.MetadataRecord:
    condition = records.NodeConditionChanged(
        node_id=node.id,
        stopping=node.stopping,
        disk_failed=node.disk_failed,
        draining=node.draining,
        demoted=node.demoted,
    )
    return records.MetadataRecord(node_condition_changed=condition)


def shard_assigned(shard: PartitionKey, owner: ShardOwner) -> records.MetadataRecord:
    assigned = records.ShardAssigned(
        topic_id=shard[0], shard=shard[1], node_id=owner.node_id, node_epoch=owner.node_epoch, epoch=owner.epoch
    )
    return records.MetadataRecord(shard_assigned=assigned)


def advertised(listener: Listener) -> records.AdvertisedListener:
    return records.AdvertisedListener(
        name=listener.name,
        host=listener.host,
        first_port=listener.first_port,
        last_port=listener.last_port,
        protocol="" if listener.protocol == PLAINTEXT else listener.protocol,
        is_agent=listener.is_agent,
    )


def _records_of(image: MetadataImage) -> Iterator[records.MetadataRecord]:
    yield records.MetadataRecord(cluster_formed=records.ClusterFormed(cluster_id=image.cluster_id))
    if image.cluster_version > FIRST:
        yield version_finalized(image.cluster_version)
    if image.epoch_base > 0:
        finished = records.RestoreFinished(epoch_base=image.epoch_base, findings=image.restore_findings)
        yield records.MetadataRecord(restore_finished=finished)
    if (pending := image.pending_restore) is not None:
        begun = records.RestoreBegun(backup_offset=pending.backup_offset, backup_time_ms=pending.backup_time_ms)
        yield records.MetadataRecord(restore_begun=begun)
    if image.next_producer_id > 0:
        allocated = records.ProducerIdsAllocated(next_id=image.next_producer_id)
        yield records.MetadataRecord(producer_ids_allocated=allocated)
    for node in image.nodes.values():
        yield node_registered(node)
        yield node_condition(node)
        if not node.fenced:
            yield records.MetadataRecord(node_unfenced=records.NodeUnfenced(node_id=node.id, live_from=node.live_from))
    for broker_id, overrides in sorted(image.broker_overrides.items()):
        configured = records.BrokerConfigured(broker_id=broker_id, configs=dict(overrides))
        yield records.MetadataRecord(broker_configured=configured)
    yield from tenants.records_between(tenants.only_default(), image.tenants)
    for tenant, name in image.deleted_names:
        yield records.MetadataRecord(topic_deleted=records.TopicDeleted(tenant=tenant, name=name))
    yield from map(topic_created, image.sorted_topics())
    yield from (shard_assigned(*each) for each in image.shard_owners.items())
