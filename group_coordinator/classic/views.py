"""What others are told of a classic group. Nothing here changes it."""

from collections.abc import Iterable

from group_coordinator.classic.roster import Member, Roster
from group_coordinator.context import Context, label_of
from headrace_core import consumer_payloads
from headrace_core.generated.groups_pb2 import ClassicGroup, ClassicState, GroupDescription, Joined

_STATE_NAMES = {
    ClassicState.CLASSIC_STATE_EMPTY: "Empty",
    ClassicState.CLASSIC_STATE_PREPARING_REBALANCE: "PreparingRebalance",
    ClassicState.CLASSIC_STATE_COMPLETING_REBALANCE: "CompletingRebalance",
    ClassicState.CLASSIC_STATE_STABLE: "Stable",
}


def describe(group: ClassicGroup, members: Iterable[Member]) -> GroupDescription:
    is_stable = group.state == ClassicState.CLASSIC_STATE_STABLE
    described = GroupDescription(
        kind="classic",
        state=_STATE_NAMES[group.state],
        protocol_type=group.protocol_type,
        protocol_name=group.protocol_name if is_stable else "",
        generation=group.generation,
    )
    for each in members:
        metadata = each.metadata(group.protocol_name) if is_stable else b""
        described.members.add(identity=each.stored.identity, metadata=metadata, assignment=each.stored.assignment)
    return described


def joined(group: ClassicGroup, members: Roster, member: Member) -> Joined:
    answer = Joined(
        member_id=member.id,
        generation=group.generation,
        protocol_type=group.protocol_type,
        protocol_name=group.protocol_name,
        leader_id=group.leader_id,
    )
    for each in members if member.id == group.leader_id else []:
        answer.members.add(identity=each.stored.identity, metadata=each.metadata(group.protocol_name))
    return answer


def subscribed_topics(group: ClassicGroup, members: Roster) -> set[str] | None:
    """None if that cannot be known."""
    if members and group.protocol_type != consumer_payloads.CONSUMER:
        return None
    topics: set[str] = set()
    for protocol in (each for member in members for each in member.stored.protocols):
        if (named := consumer_payloads.subscribed_topics(protocol.metadata)) is None:
            return None
        topics.update(named)
    return topics


def owners(group: ClassicGroup, members: Roster, context: Context) -> dict[tuple[str, int], str]:
    """Of each assigned partition that exists, for the timeline."""
    topics = context.effects.image.topics_by_name
    return {
        partition: label_of(member.stored.identity)
        for member in (members if group.protocol_type == consumer_payloads.CONSUMER else [])
        for partition in consumer_payloads.assigned_partitions(member.stored.assignment) or []
        if (topic := topics.get((context.tenant, partition[0]))) and 0 <= partition[1] < len(topic.partitions)
    }
