"""What brokers ask for: changes to an ISR, and leave to discard a damaged replica."""

from collections.abc import Iterable
from dataclasses import replace

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import IsrChange, ReportDamageRequest
from headrace_core.metadata.image import MetadataImage, Partition
from metadata_quorum.rules.decision import Decision
from metadata_quorum.rules.draft import Draft
from metadata_quorum.rules.partitions import among, with_isr, without, without_copy


def decide_alter_isr(
    image: MetadataImage, configs: Configs, leader_id: int, broker_epoch: int, changes: Iterable[IsrChange]
) -> Decision[None]:
    _check_incarnation(image, leader_id, broker_epoch)
    draft = Draft(image, configs)
    for change in changes:
        partition = draft.get(change.topic_id, change.partition)
        if partition is None or partition.leader != leader_id or not is_current(change, partition):
            continue
        if may_join(image, change):
            partition = with_isr(partition, without(partition.isr, change.leaving) + tuple(sorted(change.joining)))
        # Even a refusal raises the epoch. Only then can the leader be sure that no repeat of its call is granted.
        draft.put(change.topic_id, change.partition, replace(partition, partition_epoch=partition.partition_epoch + 1))
    return Decision(draft.records, None)


def is_current(change: IsrChange, partition: Partition) -> bool:
    """KIP-497."""
    return change.partition_epoch == partition.partition_epoch


def may_join(image: MetadataImage, change: IsrChange) -> bool:
    """A broker that has restarted since it caught up may have lost it all (KIP-903)."""
    return all(image.is_active_under(*joiner) for joiner in change.joining.items())


def decide_drop_damaged(image: MetadataImage, configs: Configs, report: ReportDamageRequest) -> Decision[None]:
    """A damaged replica is dropped only while another that holds all committed records can lead."""
    _check_incarnation(image, report.broker_id, report.broker_epoch)
    draft = Draft(image, configs)
    for damaged in report.replicas:
        partition = draft.get(damaged.topic_id, damaged.partition)
        if partition is None or partition.leader_epoch != damaged.leader_epoch:
            continue
        if among(without(partition.isr + partition.eligible, [report.broker_id]), draft.active):
            # The new epoch makes the leader forget how far the replica had come.
            dropped = replace(without_copy(partition, report.broker_id), leader_epoch=partition.leader_epoch + 1)
            draft.put(damaged.topic_id, damaged.partition, dropped)
    return Decision(draft.records, None)


def _check_incarnation(image: MetadataImage, broker_id: int, broker_epoch: int) -> None:
    node = image.nodes.get(broker_id)
    if node is None or node.epoch != broker_epoch:
        raise Refusal(ErrorCode.STALE_BROKER_EPOCH, f"Another process has taken over as node {broker_id}.")
