"""A group under the consumer protocol: its epoch, its target assignment, and each member's way there."""

from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

from group_coordinator.consumer.assignors import ASSIGNORS, DEFAULT_ASSIGNOR
from group_coordinator.consumer.member import AWAY, Member, partitions_of, share_of
from group_coordinator.consumer.subscriptions import Subscription, resolve
from group_coordinator.context import Context, label_of
from group_coordinator.timeline import Timeline
from headrace_core.coordinator.machine import MAX_RECORD_BYTES, TRUST_MS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall, GroupKey, Identity, Trigger
from headrace_core.metadata.image import PartitionKey
from headrace_core.patterns import matcher
from headrace_core.renewal import renewed

JOINING = 0
_LEAVING = -1
_ACKNOWLEDGEMENT_WAIT_MS = 30_000  # A client never acknowledges a topic that was deleted before it learnt the name.
_REST_MS_PER_MEMBER = 1  # Between two assignments, so that members who join a large group together share one.


def check_heartbeat(request: GroupCall) -> None:
    """What can be refused without looking at the group."""
    heartbeat, epoch = request.consumer_heartbeat, request.generation
    if heartbeat.HasField("assignor") and heartbeat.assignor not in ASSIGNORS:
        raise Refusal(ErrorCode.UNSUPPORTED_ASSIGNOR, f"The assignors are {' and '.join(ASSIGNORS)}.")
    if epoch < AWAY or (epoch == AWAY and not request.member.instance_id):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"This member cannot have the epoch {epoch}.")
    if epoch == JOINING and not (
        heartbeat.HasField("rebalance_timeout_ms")
        and (heartbeat.HasField("topics") or heartbeat.HasField("regex"))
        and heartbeat.HasField("owned")
        and not heartbeat.owned.topics
    ):
        raise Refusal(ErrorCode.INVALID_REQUEST, "A member joins with a timeout, a subscription and no partitions.")
    if heartbeat.ByteSize() > MAX_RECORD_BYTES // 8:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"A heartbeat takes at most {MAX_RECORD_BYTES // 8} bytes.")
    if heartbeat.regex:
        matcher(heartbeat.regex)


class ConsumerMembership:
    def __init__(
        self,
        context: Context,
        timeline: Timeline,
        stored: messages.ConsumerGroup | None = None,
        members: Iterable[messages.ConsumerMember] = (),
    ) -> None:
        self._context = context
        self._timeline = timeline
        self._group = stored or messages.ConsumerGroup(
            assignor=DEFAULT_ASSIGNOR, epoch=1, assignment_epoch=1, topics_digest=_digest_of([])
        )
        self._members = {each.identity.member_id: Member(each) for each in members}
        self._held: set[PartitionKey] = set()
        self._wishes: dict[Subscription, dict[bytes, int]] = {}
        self._rests_until_ms = 0
        self._resolved_at: int | None = None  # The metadata offset of `_wishes`.
        for member in self._members.values():
            self._held |= member.assigned | member.revoking
            member.expires_at_ms = context.deadline_in(context.settings.group_consumer_session_timeout_ms + TRUST_MS)
            member.must_revoke_by_ms = context.deadline_in(member.rebalance_timeout_ms + TRUST_MS)
            member.should_acknowledge_by_ms = context.effects.clock_ms() + _ACKNOWLEDGEMENT_WAIT_MS

    @property
    def is_empty(self) -> bool:
        return not self._members

    @property
    def emptied_ms(self) -> int:
        return self._group.emptied_ms

    def heartbeat(self, request: GroupCall) -> messages.Assigned:
        heartbeat, epoch = request.consumer_heartbeat, request.generation
        if epoch in (_LEAVING, AWAY):
            self._depart(self._require(request.member), epoch)
            return messages.Assigned(member_id=request.member.member_id, member_epoch=epoch)
        owned = partitions_of(heartbeat.owned) if heartbeat.HasField("owned") else None
        member = self._admit(request.member) if epoch == JOINING else self._require_current(request, owned)
        before = member.epoch, member.assigned, member.revoking
        is_new = epoch == JOINING and not any(member.subscription)
        if member.update(heartbeat):
            self._raise_epoch(Trigger.TRIGGER_MEMBER_JOINED if is_new else Trigger.TRIGGER_SUBSCRIPTION_CHANGED, member)
        member.last_owned = member.last_owned if owned is None else owned
        self._renew(member)
        self._retarget()
        self._reconcile(member, owned)
        is_full = epoch == JOINING or heartbeat.HasField("rebalance_timeout_ms")  # As after any error.
        if is_full or heartbeat.ListFields() or before != (member.epoch, member.assigned, member.revoking):
            self._save(member)
            self._end_rebalance_if_settled()
        # librdkafka repeats a heartbeat after a second without saying so, and the lost reply may have had the share.
        may_be_news = epoch != member.epoch or before[1] != member.assigned or member.last_owned != member.assigned
        return messages.Assigned(
            member_id=member.id,
            member_epoch=member.epoch,
            heartbeat_interval_ms=self._context.settings.group_consumer_heartbeat_interval_ms,
            share=share_of(member.assigned) if is_full or may_be_news else None,
        )

    def leave(self, identity: Identity, reason: str) -> None:
        """At an administrator's wish."""
        static = self._find_static(identity.instance_id) if not identity.member_id else None
        self._dismiss(static or self._require(identity), Trigger.TRIGGER_MEMBER_REMOVED, reason)

    def check_commit(self, request: GroupCall) -> None:
        if request.commit.predates_member_epochs and request.member.member_id in self._members:
            raise Refusal(ErrorCode.UNSUPPORTED_VERSION)
        if request.generation >= 0 or self._members:
            self._check_epoch(request)

    def check_transactional_commit(self, request: GroupCall) -> None:
        if request.generation >= 0 or (self._members and (request.member.member_id or request.member.instance_id)):
            self._check_epoch(request)

    def check_fetch(self, request: GroupCall) -> None:
        if request.generation >= 0 or request.member.member_id:
            self._check_epoch(request)

    def subscribed_topics(self) -> set[str] | None:
        image, tenant = self._context.effects.image, self._context.tenant
        subscriptions = {member.subscription for member in self._members.values()}
        return {image.topics[topic_id].name for each in subscriptions for topic_id in resolve(image, tenant, each)}

    def wake(self) -> None:
        for member in list(self._members.values()):
            if self._context.has_passed(member.expires_at_ms):
                self._dismiss(member, Trigger.TRIGGER_SESSION_EXPIRED)
            elif member.revoking and self._context.has_passed(member.must_revoke_by_ms):
                self._dismiss(member, Trigger.TRIGGER_MEMBER_STALLED)

    def describe(self, with_members: bool) -> messages.GroupDescription:
        group = self._group
        unsettled = "Assigning" if group.epoch > group.assignment_epoch else "Reconciling"
        is_stable = self._is_settled() and all(each.epoch != AWAY for each in self._members.values())
        described = messages.GroupDescription(
            kind="consumer",
            state="Empty" if not self._members else "Stable" if is_stable else unsettled,
            protocol_type="consumer",
            protocol_name=group.assignor,
            generation=group.epoch,
            assignment_epoch=group.assignment_epoch if self._members else group.epoch,
        )
        for member in self._members.values() if with_members else []:
            described.members.add(identity=member.identity, consumer=member.as_stored())
        return described

    def erase(self) -> None:
        self._context.store(GroupKey(consumer=True), None)

    def _find_static(self, instance_id: str) -> Member | None:
        members = self._members.values() if instance_id else []
        return next((each for each in members if each.identity.instance_id == instance_id), None)

    def _require(self, identity: Identity) -> Member:
        member = self._members.get(identity.member_id)
        if member is not None and identity.instance_id in ("", member.identity.instance_id):
            return member
        if self._find_static(identity.instance_id) is not None:
            raise Refusal(ErrorCode.FENCED_INSTANCE_ID, "Another member has this instance id.")
        raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID, "The group has no such member.")

    def _require_current(self, request: GroupCall, owned: set[PartitionKey] | None) -> Member:
        member = self._require(request.member)
        has_missed_a_reply = (
            request.generation == member.previous_epoch and owned is not None and owned <= member.assigned
        )
        if member.epoch == AWAY or (request.generation != member.epoch and not has_missed_a_reply):
            raise Refusal(ErrorCode.FENCED_MEMBER_EPOCH, "The member must give up its partitions and join again.")
        return member

    def _check_epoch(self, request: GroupCall) -> None:
        if self._require(Identity(member_id=request.member.member_id)).epoch != request.generation:
            raise Refusal(ErrorCode.STALE_MEMBER_EPOCH)

    def _admit(self, given: Identity) -> Member:
        identity = renewed(given)
        identity.member_id = identity.member_id or self._context.new_member_id(identity)
        member = self._members.get(identity.member_id)
        static = self._find_static(identity.instance_id)
        if static is not None and static is not member:
            if static.epoch != AWAY or member is not None:
                raise Refusal(
                    ErrorCode.UNRELEASED_INSTANCE_ID, "Another member has this instance id, and has not left."
                )
            self._context.store(GroupKey(member_id=static.id), None)
            member = self._members[identity.member_id] = self._members.pop(static.id)
        if member is not None:
            member.identity, member.epoch = identity, JOINING
            return member
        if len(self._members) >= self._context.settings.group_consumer_max_size:
            raise Refusal(ErrorCode.GROUP_MAX_SIZE_REACHED, "The group has as many members as it may.")
        member = self._members[identity.member_id] = Member(messages.ConsumerMember(identity=identity))
        self._context.store(GroupKey(consumer=True), self._group)
        return member

    def _depart(self, member: Member, epoch: int) -> None:
        if epoch == _LEAVING:
            self._dismiss(member, Trigger.TRIGGER_MEMBER_LEFT)
            return
        self._held -= member.revoking
        member.epoch, member.revoking = AWAY, set()
        self._renew(member)
        self._save(member)

    def _dismiss(self, member: Member, trigger: Trigger.ValueType, reason: str = "") -> None:
        del self._members[member.id]
        self._held -= member.assigned | member.revoking
        self._context.store(GroupKey(member_id=member.id), None)
        self._group.emptied_ms = 0 if self._members else self._context.effects.now_ms()
        self._raise_epoch(trigger, member, reason)
        self._end_rebalance_if_settled()

    def _raise_epoch(self, trigger: Trigger.ValueType, cause: Member | None, reason: str = "") -> None:
        self._timeline.begin(trigger, "" if cause is None else label_of(cause.identity), reason)
        if self._group.epoch == self._group.assignment_epoch:
            self._group.epoch += 1
        self._context.store(GroupKey(consumer=True), self._group)

    def _retarget(self) -> None:
        """Computes the target assignment, if members or topics have changed since that was last done."""
        group, image = self._group, self._context.effects.image
        if group.assignment_epoch == group.epoch and self._resolved_at == image.offset:
            return
        if self._context.effects.clock_ms() < self._rests_until_ms:
            return
        known = self._wishes if self._resolved_at == image.offset else {}
        self._wishes = {
            each: known[each] if each in known else resolve(image, self._context.tenant, each)
            for each in dict.fromkeys(member.subscription for member in self._members.values())
        }
        self._resolved_at = image.offset
        if (digest := _digest_of(self._wishes.values())) != group.topics_digest:
            group.topics_digest = digest
            self._raise_epoch(Trigger.TRIGGER_TOPICS_CHANGED, None)
        if group.assignment_epoch < group.epoch:
            self._assign()

    def _assign(self) -> None:
        self._group = renewed(self._group)
        group, members = self._group, sorted(self._members.values(), key=lambda each: label_of(each.identity))
        votes = Counter(member.assignor for member in members if member.assignor)
        group.assignor = votes.most_common(1)[0][0] if votes else DEFAULT_ASSIGNOR
        wishes = [self._wishes[member.subscription] for member in members]
        targets = ASSIGNORS[group.assignor](wishes, [member.target for member in members])
        for member, target in zip(members, targets, strict=True):
            if target != member.target:
                member.target = target
                self._save(member)
        group.assignment_epoch = group.epoch
        self._rests_until_ms = self._context.effects.clock_ms() + (len(members) - 1) * _REST_MS_PER_MEMBER
        self._context.store(GroupKey(consumer=True), group)

    def _reconcile(self, member: Member, owned: set[PartitionKey] | None) -> None:
        """A member first gives up what it must. Only then does it reach the new epoch, and get what has come free."""
        if not member.revoking and (unwanted := member.assigned - member.target):
            if self._may_be_starting_on(unwanted, member):
                return
            member.assigned, member.revoking = member.assigned - unwanted, unwanted
            member.must_revoke_by_ms = self._context.deadline_in(member.rebalance_timeout_ms)
            if member.epoch != JOINING:  # Whatever it says that it owns, it may just be starting on these.
                return
        if member.revoking:
            if owned is None or not owned.isdisjoint(member.revoking):
                return
            self._held -= member.revoking
            member.revoking = set()
            self._reconcile(member, owned)
            return
        if member.epoch != self._group.assignment_epoch:
            member.previous_epoch, member.epoch = member.epoch, self._group.assignment_epoch
        if len(member.assigned) < len(member.target):
            member.assigned = member.assigned | (member.target - self._held)
            self._held |= member.assigned
            member.should_acknowledge_by_ms = self._context.effects.clock_ms() + _ACKNOWLEDGEMENT_WAIT_MS

    def _may_be_starting_on(self, partitions: set[PartitionKey], member: Member) -> bool:
        """Until it has said that it owns them, a repeat of an earlier heartbeat would pass for giving them up."""
        is_unacknowledged = member.last_owned is not None and not partitions <= member.last_owned
        is_awaited = self._context.effects.clock_ms() < member.should_acknowledge_by_ms
        return is_unacknowledged and is_awaited and member.epoch != JOINING

    def _is_settled(self) -> bool:
        epochs = self._group.epoch, AWAY
        is_assigned = self._group.epoch == self._group.assignment_epoch
        return all(
            is_assigned and each.epoch in epochs and not each.revoking and each.assigned == each.target
            for each in self._members.values()
        )

    def _end_rebalance_if_settled(self) -> None:
        if self._timeline.is_rebalancing and self._is_settled():
            topics = self._context.effects.image.topics
            owners = {
                (topics[topic_id].name, index): label_of(member.identity)
                for member in self._members.values()
                for topic_id, index in sorted(member.assigned)
                if topic_id in topics
            }
            self._timeline.end(self._group.epoch, len(self._members), owners)

    def _renew(self, member: Member) -> None:
        member.expires_at_ms = self._context.deadline_in(self._context.settings.group_consumer_session_timeout_ms)

    def _save(self, member: Member) -> None:
        self._context.store(GroupKey(member_id=member.id), member.as_stored())


def _digest_of(wishes: Iterable[dict[bytes, int]]) -> bytes:
    return sha256(repr(sorted({topic for wish in wishes for topic in wish.items()})).encode()).digest()
