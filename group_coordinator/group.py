"""One group: its members under one protocol, and the offsets and the timeline that outlast them."""

from collections.abc import Sequence

from group_coordinator.classic.membership import ClassicMembership
from group_coordinator.consumer.membership import ConsumerMembership
from group_coordinator.context import Context
from group_coordinator.offsets import Offsets
from group_coordinator.timeline import Timeline
from headrace_core.consumer_payloads import CONSUMER
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import CommittedOffset, GroupKey

_MS_PER_MINUTE = 60_000


class Group:
    def __init__(self, context: Context, records: Sequence[tuple[GroupKey, bytes]] = ()) -> None:
        self.tenant, self.id = context.name
        self._context = context
        self.offsets = Offsets(context)
        self.timeline = Timeline(context)
        classic, consumer, members = None, None, []
        for key, value in records:
            match key.WhichOneof("part"):
                case "classic":
                    classic = messages.ClassicGroup.FromString(value)
                case "consumer":
                    consumer = messages.ConsumerGroup.FromString(value)
                case "member_id":
                    members.append(messages.ConsumerMember.FromString(value))
                case "offset":
                    self.offsets.restore(CommittedOffset.FromString(value))
                case "pending":
                    self.offsets.restore(CommittedOffset.FromString(value), key.pending.transaction)
                case "rebalance":
                    self.timeline.restore(messages.Rebalance.FromString(value))
                case "owners":
                    self.timeline.restore_owners(messages.Owners.FromString(value))
        self.membership: ClassicMembership | ConsumerMembership = (
            ClassicMembership(context, self.timeline, classic)
            if consumer is None
            else ConsumerMembership(context, self.timeline, consumer, members)
        )

    def as_classic(self) -> ClassicMembership:
        """An empty group changes its protocol for whoever joins."""
        if not isinstance(self.membership, ClassicMembership):
            if not self.membership.is_empty:
                raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "The group uses the consumer protocol.")
            self.membership.erase()
            stored = messages.ClassicGroup(state=messages.CLASSIC_STATE_EMPTY, emptied_ms=self.membership.emptied_ms)
            self._context.store(GroupKey(classic=True), stored)
            self.membership = ClassicMembership(self._context, self.timeline, stored)
        return self.membership

    def as_consumer(self) -> ConsumerMembership:
        if not isinstance(self.membership, ConsumerMembership):
            if not self.membership.is_empty:
                raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, "The group has members that use the classic protocol.")
            self.membership.erase()
            self.membership = ConsumerMembership(self._context, self.timeline)
        return self.membership

    def describe(self, with_members: bool) -> messages.GroupDescription:
        described = self.membership.describe(with_members)
        described.group_id = self._context.group_id
        return described

    def progress(self) -> messages.GroupProgress:
        has_members, by_name = not self.membership.is_empty, self._context.effects.image.topics_by_name
        progress = messages.GroupProgress(tenant=self.tenant, group_id=self.id, has_members=has_members)
        progress.is_standalone = not self.describe(with_members=False).protocol_type
        for each in self.offsets.committed.values():
            progress.offsets.add(topic_id=each.topic_id, partition=each.partition, offset=each.offset)
        for name, index in self.timeline.owners if has_members else ():
            if (topic := by_name.get((self.tenant, name))) is not None:
                progress.owned.add(topic_id=topic.id, partitions=[index])
        return progress

    def delete_offsets(self, unwanted: Sequence[CommittedOffset]) -> list[ErrorCode]:
        if not self.membership.is_empty and self.describe(with_members=False).protocol_type != CONSUMER:
            raise Refusal(ErrorCode.NON_EMPTY_GROUP)
        subscribed, codes = self.membership.subscribed_topics(), []
        for offset in unwanted:
            if subscribed is None or self._topic_name(offset) in subscribed:
                codes.append(ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC)
            else:
                self.offsets.remove((offset.topic_id, offset.partition))
                codes.append(ErrorCode.NONE)
        return codes

    def forget_deleted_topics(self) -> None:
        self.offsets.remove_where(lambda offset: self._topic_name(offset) is None)

    def expire_offsets(self) -> None:
        """An offset ages from its commit or from when the last member left, and never while a member subscribes."""
        cutoff_ms = self._context.effects.now_ms() - self._context.settings.offsets_retention_minutes * _MS_PER_MINUTE
        subscribed = self.membership.subscribed_topics()
        if subscribed is not None and not (self.membership.is_empty and self.membership.emptied_ms > cutoff_ms):
            self.offsets.remove_where(
                lambda each: (
                    each.committed_ms <= cutoff_ms
                    and self._topic_name(each) not in subscribed
                    and not self.offsets.is_pending(each)
                )
            )

    def erase(self) -> None:
        self.offsets.abort_all_transactions()
        self.offsets.remove_where(lambda _: True)
        self.timeline.erase()
        self.membership.erase()

    def _topic_name(self, offset: CommittedOffset) -> str | None:
        topic = self._context.effects.image.topics.get(offset.topic_id)
        return None if topic is None else topic.name
