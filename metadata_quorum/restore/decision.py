"""The decision that ends a restore. If its leader falls part of the way through, the next one makes it again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from headrace_core.configs import Configs
from headrace_core.coordinator.kinds import KINDS
from headrace_core.generated import metadata_pb2 as records
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata import snapshots
from headrace_core.metadata.changes import partition_state
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Node, ShardOwner, Topic
from headrace_core.metadata.tenants import records_between
from headrace_core.roles import Role
from metadata_quorum.restore.evidence import Evidence, Report
from metadata_quorum.restore.findings import findings_of
from metadata_quorum.restore.partitions import EPOCH_LEAP
from metadata_quorum.restore.topics import salvage_topics
from metadata_quorum.rules.decision import Decision

ID_LEAP = 1_000_000_000
"""As `EPOCH_LEAP`, for what has 64 bits: producer ids and the epochs of nodes."""

_MAX_PRODUCER_ID = 2**62  # A client can put any id in a batch, and no higher one was ever handed out.
_PARTITIONS_PER_RECORD = 2000
_NOBODY = -1


def decide_finish(image: MetadataImage, configs: Configs, reports: Mapping[int, Report]) -> Decision[None]:
    if (restore := image.pending_restore) is None:
        return Decision([], None)
    evidence = Evidence(image, restore, reports)
    topics = {topic.id: topic for topic in salvage_topics(image, evidence, configs)}
    nodes = _nodes_of(evidence)
    finished = records.RestoreFinished(
        epoch_base=evidence.latest.position + ID_LEAP, findings=findings_of(image, restore, evidence, topics)
    )
    version = evidence.latest.cluster_version
    changes = [  # A broker is known before it has replicas, and is relieved of them before it is fenced or forgotten.
        *([snapshots.version_finalized(version)] if version > image.cluster_version else []),
        *(each for node in nodes.values() if node.id not in image.nodes for each in _put_node(node)),
        *(_topic_deleted(topic) for topic in image.sorted_topics() if topic.id not in topics),
        *(each for topic in topics.values() for each in _put_topic(image.topics.get(topic.id), topic)),
        *(each for node in nodes.values() if node.id in image.nodes for each in _put_node(node)),
        *(_node_forgotten(node_id) for node_id in sorted(image.nodes) if node_id not in nodes),
        *_configure_brokers(image, evidence.latest),
        *records_between(image.tenants, evidence.latest.tenants),
        *(each for topic in topics.values() for each in _void_shard_owners(image, evidence, topic)),
        _skip_producer_ids(image, evidence),
        MetadataRecord(restore_finished=finished),
    ]
    return Decision(changes, None)


def _nodes_of(evidence: Evidence) -> dict[int, Node]:
    nodes = dict(sorted(evidence.latest.nodes.items()))
    for report in evidence.reports.values():
        if report.broker_id not in nodes:
            slot = next(free for free in count(1) if all(node.slot != free for node in nodes.values()))
            nodes[report.broker_id] = Node(
                report.broker_id, 0, b"", (Role.DATA_PLANE,), report.address, report.rack, (), slot, fenced=True
            )
    return nodes


def _put_node(node: Node) -> list[MetadataRecord]:
    """It is then fenced, until its process registers anew."""
    return [snapshots.node_registered(node), snapshots.node_condition(replace(node, stopping=False, disk_failed=False))]


def _node_forgotten(node_id: int) -> MetadataRecord:
    return MetadataRecord(node_forgotten=records.NodeForgotten(node_id=node_id))


def _topic_deleted(topic: Topic) -> MetadataRecord:
    return MetadataRecord(topic_deleted=records.TopicDeleted(tenant=topic.tenant, topic_id=topic.id, name=topic.name))


def _put_topic(old: Topic | None, new: Topic) -> Iterator[MetadataRecord]:
    if old is None:
        old = replace(new, partitions=new.partitions[:_PARTITIONS_PER_RECORD])
        yield snapshots.topic_created(old)
    else:
        if old.overrides != new.overrides:
            yield MetadataRecord(topic_configured=records.TopicConfigured(topic_id=new.id, configs=dict(new.overrides)))
        for index, (before, after) in enumerate(zip(old.partitions, new.partitions, strict=False)):
            if before.is_diskless:
                continue
            raised = replace(  # A leader that did not finish has made the same leap.
                after,
                leader_epoch=max(after.leader_epoch, before.leader_epoch),
                partition_epoch=max(after.partition_epoch, before.partition_epoch + 1),
            )
            changed = records.PartitionChanged(topic_id=new.id, partition=index, state=partition_state(raised))
            yield MetadataRecord(partition_changed=changed)
    for first in range(len(old.partitions), len(new.partitions), _PARTITIONS_PER_RECORD):
        added = map(partition_state, new.partitions[first : first + _PARTITIONS_PER_RECORD])
        yield MetadataRecord(partitions_added=records.PartitionsAdded(topic_id=new.id, partitions=added))


def _configure_brokers(image: MetadataImage, latest: MetadataImage) -> Iterator[MetadataRecord]:
    for broker_id in sorted({*image.broker_overrides, *latest.broker_overrides}):
        if (overrides := latest.broker_overrides.get(broker_id, ())) != image.broker_overrides.get(broker_id, ()):
            yield MetadataRecord(
                broker_configured=records.BrokerConfigured(broker_id=broker_id, configs=dict(overrides))
            )


def _void_shard_owners(image: MetadataImage, evidence: Evidence, topic: Topic) -> Iterator[MetadataRecord]:
    """A shard's partition refuses any owner below the last one's epoch, which is the producer id of its fence."""
    if topic.tenant != INTERNAL_TENANT or all(topic.name != kind.topic_name for kind in KINDS):
        return
    for shard in range(len(topic.partitions)):
        owners = [each.shard_owners.get((topic.id, shard)) for each in (image, evidence.latest)]
        fences = [log.highest_producer_id for log in evidence.logs_of(topic.id).get(shard, {}).values()]
        epoch = max([0, *fences, *(owner.epoch for owner in owners if owner is not None)]) + EPOCH_LEAP
        yield snapshots.shard_assigned((topic.id, shard), ShardOwner(_NOBODY, _NOBODY, epoch))


def _skip_producer_ids(image: MetadataImage, evidence: Evidence) -> MetadataRecord:
    seen = [log.highest_producer_id for report in evidence.reports.values() for log in report.logs]
    known = [image.next_producer_id, evidence.latest.next_producer_id]
    highest = max(known + [each for each in seen if each < _MAX_PRODUCER_ID])
    return MetadataRecord(producer_ids_allocated=records.ProducerIdsAllocated(next_id=highest + ID_LEAP))
