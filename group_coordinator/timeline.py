"""A group's latest rebalances: when, how long, why, and which partitions moved."""

from collections import defaultdict
from collections.abc import Mapping

from group_coordinator.context import Context
from headrace_core.generated.groups_pb2 import GroupKey, OwnedTopic, Owners, PartitionMove, Rebalance, Trigger
from headrace_core.telemetry import spans

_MAX_MOVES = 1000
_MAX_TRACED_MOVES = 100
_MAX_TEXT = 255

Ownership = Mapping[tuple[str, int], str]
"""By topic name and partition."""


class Timeline:
    def __init__(self, context: Context) -> None:
        self.rebalances: dict[int, Rebalance] = {}
        self._context = context
        self.owners: Ownership = {}
        self._last_number = 0

    @property
    def is_rebalancing(self) -> bool:
        return bool(self.rebalances) and not self.rebalances[self._last_number].HasField("duration_ms")

    def restore(self, rebalance: Rebalance) -> None:
        self.rebalances[rebalance.number] = rebalance
        self._last_number = max(self._last_number, rebalance.number)

    def restore_owners(self, owners: Owners) -> None:
        self.owners = {(each.topic, index): each.member for each in owners.topics for index in each.partitions}

    def begin(self, trigger: Trigger.ValueType, member: str, reason: str = "") -> None:
        """Whatever else happens before the group settles is part of the same rebalance."""
        if self.is_rebalancing:
            return
        number, now_ms = self._last_number + 1, self._context.effects.now_ms()
        rebalance = Rebalance(
            number=number, started_ms=now_ms, trigger=trigger, member=member[:_MAX_TEXT], reason=reason[:_MAX_TEXT]
        )
        self.restore(rebalance)
        self._context.store(GroupKey(rebalance=number), rebalance)
        self._forget_up_to(number - self._context.settings.group_history_max_rebalances)

    def end(self, generation: int, member_count: int, owners: Ownership) -> None:
        if not self.is_rebalancing:
            return
        before, self.owners = self.owners, {key: member[:_MAX_TEXT] for key, member in owners.items()}
        moved = sorted(key for key in {*before, *owners} if before.get(key) != self.owners.get(key))
        rebalance = self.rebalances[self._last_number]
        rebalance.duration_ms = max(0, self._context.effects.now_ms() - rebalance.started_ms)
        rebalance.generation, rebalance.member_count, rebalance.move_count = generation, member_count, len(moved)
        rebalance.moves.extend(
            PartitionMove(
                topic=key[0], partition=key[1], from_member=before.get(key, ""), to_member=self.owners.get(key, "")
            )
            for key in moved[:_MAX_MOVES]
        )
        self._context.store(GroupKey(rebalance=rebalance.number), rebalance)
        if spans.admits(spans.Subject.REBALANCE):
            _trace(self._context.group_id, rebalance)
        shares = defaultdict(list)
        for (topic, index), member in self.owners.items():
            shares[member, topic].append(index)
        topics = [OwnedTopic(member=member, topic=topic, partitions=each) for (member, topic), each in shares.items()]
        self._context.store(GroupKey(owners=True), Owners(topics=topics))

    def erase(self) -> None:
        self._forget_up_to(self._last_number)
        self._context.store(GroupKey(owners=True), None)

    def _forget_up_to(self, last_number: int) -> None:
        for number in [number for number in self.rebalances if number <= last_number]:
            del self.rebalances[number]
            self._context.store(GroupKey(rebalance=number), None)


def _trace(group_id: str, rebalance: Rebalance) -> None:
    """Only once it has ended, since it may have begun under another coordinator."""
    attributes: spans.Attributes = {
        "messaging.system": "kafka",
        "messaging.consumer.group.name": group_id[:_MAX_TEXT],
        "headrace.rebalance.trigger": Trigger.Name(rebalance.trigger).removeprefix("TRIGGER_").lower(),
        "headrace.rebalance.member": rebalance.member,
        "headrace.rebalance.generation": rebalance.generation,
        "headrace.rebalance.members": rebalance.member_count,
        "headrace.rebalance.moves": rebalance.move_count,
    }
    span = spans.begin("rebalance", "", attributes, ago_s=rebalance.duration_ms / 1000)
    for move in rebalance.moves[:_MAX_TRACED_MOVES]:
        owners = {"headrace.rebalance.from": move.from_member, "headrace.rebalance.to": move.to_member}
        span.add_event("partition moved", {**spans.of_partition(move.topic, move.partition), **owners})
    span.end()
