"""The elections that do not follow by themselves from a broker's coming or going."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import Outcome, PartitionId
from headrace_core.metadata.image import NO_LEADER, MetadataImage, Partition, PartitionKey
from metadata_quorum.rules.decision import Decision, attempt_each
from metadata_quorum.rules.draft import Draft
from metadata_quorum.rules.partitions import among, with_isr

LogEnd = tuple[int, int, bool]
"""The epoch of a log's last batch, its end offset, and whether it is undamaged. No follower can join a damaged one."""


@dataclass(frozen=True)
class Survey:
    """Where the logs of some brokers ended, asked after `image` was current."""

    image: MetadataImage
    ends: Mapping[int, Mapping[PartitionKey, LogEnd]]


def decide_elect_preferred(
    image: MetadataImage, configs: Configs, wanted: Iterable[PartitionId]
) -> Decision[list[Outcome]]:
    draft, able = Draft(image, configs), image.undemoted_brokers()

    def elect(each: PartitionId) -> None:
        partition = draft.require(each.topic_id, each.partition)
        if partition.is_diskless or partition.leader == partition.replicas[0]:
            raise Refusal(ErrorCode.ELECTION_NOT_NEEDED, "The preferred replica leads already.")
        if not can_return_to_preferred(partition, able):
            reason = "is demoted" if can_return_to_preferred(partition, draft.active) else "is not in sync"
            raise Refusal(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, f"The preferred replica {reason}.")
        draft.put(each.topic_id, each.partition, replace(partition, leader=partition.replicas[0]))

    return Decision(draft.records, attempt_each(wanted, elect))


def can_return_to_preferred(partition: Partition, active: Set[int]) -> bool:
    preferred = next(iter(partition.replicas), NO_LEADER)
    return partition.leader != preferred and preferred in partition.isr and preferred in active


def candidates(partition: Partition, active: Set[int], unclean: bool) -> tuple[int, ...]:
    """Among whom a partition without a leader may choose now.

    Unless as many replicas as the minimum ISR lost writes, one of the last known has all that was committed. No other
    may stand: its log could end in a later epoch and still lack that.
    """
    if unclean:
        return among(partition.replicas, active)
    is_complete = not partition.eligible and active >= set(partition.last_known)
    return among(partition.replicas, partition.last_known) if is_complete else ()


def best_log(ends: Mapping[int, LogEnd]) -> int:
    return max(ends, key=ends.__getitem__)


def decide_elect_best_log(
    image: MetadataImage, configs: Configs, wanted: Iterable[PartitionId], survey: Survey, unclean: bool
) -> Decision[list[Outcome]]:
    draft = Draft(image, configs)

    def elect(each: PartitionId) -> None:
        key = each.topic_id, each.partition
        partition = draft.require(*key)
        if partition.leader != NO_LEADER:
            raise Refusal(ErrorCode.ELECTION_NOT_NEEDED, "The partition has a leader.")
        standing = candidates(partition, draft.active, unclean)
        ends = {broker: end for broker in standing if (end := _known_end(image, survey, broker, key)) is not None}
        if not standing or len(ends) < len(standing):
            raise Refusal(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, "No replica is ready to be elected.")
        if unclean:
            partition = replace(partition, eligible=(), last_known=())
        draft.put(*key, with_isr(partition, (best_log(ends),)))

    return Decision(draft.records, attempt_each(wanted, elect))


def _known_end(image: MetadataImage, survey: Survey, broker: int, key: PartitionKey) -> LogEnd | None:
    """None unless the log must still be as it was surveyed."""
    if broker not in survey.ends or not image.is_active_under(broker, survey.image.nodes[broker].epoch):
        return None
    return survey.ends[broker].get(key) if image.partition(*key) == survey.image.partition(*key) else None
