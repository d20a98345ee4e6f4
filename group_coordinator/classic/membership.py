"""A classic group's states: empty, preparing a rebalance (members join), completing it (the leader assigns), stable."""

from group_coordinator.classic import views
from group_coordinator.classic.roster import Member, Roster
from group_coordinator.context import Context, label_of
from group_coordinator.timeline import Timeline
from headrace_core import consumer_payloads
from headrace_core.coordinator.machine import MAX_RECORD_BYTES, TRUST_MS, Call
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import ClassicState, GroupCall, GroupKey, GroupReply, Identity, Trigger
from headrace_core.renewal import renewed

_MAX_EXPECTED = 1000
_MIN_REPRIEVE_MS = 1000  # When only static members are left, and none has joined.
_EMPTY = ClassicState.CLASSIC_STATE_EMPTY
_PREPARING = ClassicState.CLASSIC_STATE_PREPARING_REBALANCE
_COMPLETING = ClassicState.CLASSIC_STATE_COMPLETING_REBALANCE
_STABLE = ClassicState.CLASSIC_STATE_STABLE


class ClassicMembership:
    """Every change of state is stored, so a new coordinator goes on from there and never repeats a generation."""

    def __init__(self, context: Context, timeline: Timeline, stored: messages.ClassicGroup | None = None) -> None:
        self._context = context
        self._timeline = timeline
        self._group = stored or messages.ClassicGroup(state=_EMPTY)
        self._members = Roster()
        self._expected: dict[str, int] = {}  # Member ids that were handed out and are not in use yet, with deadlines.
        self._has_changed = stored is None
        for each in self._group.members:
            self._members.add(member := Member(renewed(each)))
            member.expires_at_ms = context.deadline_in(each.session_timeout_ms + TRUST_MS)
        self._group.ClearField("members")
        self._gathers_until_ms: int | None = None  # Set only in the first rebalance of an empty group.
        self._phase_ends_ms = self._deadline_of_phase()
        if self._group.state == _COMPLETING and self._group.leader_id in self._members.by_id:
            self._members.by_id[self._group.leader_id].owes_sync = True

    @property
    def is_empty(self) -> bool:
        return self._group.state == _EMPTY and not self._expected

    @property
    def emptied_ms(self) -> int:
        return self._group.emptied_ms

    def join(self, call: Call, request: GroupCall) -> None:
        identity, join = request.member, request.join
        self._check_welcome(identity, join)
        self._group = renewed(self._group)
        if not identity.member_id:
            known = self._members.by_instance.get(identity.instance_id)
            identity.member_id = self._context.new_member_id(identity)
            if known is not None:
                self._replace(known, call, request)
            elif join.can_fetch_member_id and not identity.instance_id:
                if len(self._expected) >= _MAX_EXPECTED:
                    raise Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
                self._expected[identity.member_id] = self._context.deadline_in(join.session_timeout_ms)
                self._answer(call, messages.Joined(member_id=identity.member_id, must_rejoin=True))
            else:
                self._admit(call, request)
        elif not identity.instance_id and self._expected.pop(identity.member_id, None) is not None:
            self._admit(call, request)
        else:
            self._rejoin(self._members.require(identity), call, request)
        self._settle()

    def sync(self, call: Call, request: GroupCall) -> None:
        member, sync, group = self._require_current(request), request.sync, self._group
        if (sync.HasField("protocol_type") and sync.protocol_type != group.protocol_type) or (
            sync.HasField("protocol_name") and sync.protocol_name != group.protocol_name
        ):
            raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if group.state == _PREPARING:
            raise Refusal(ErrorCode.REBALANCE_IN_PROGRESS)
        if sync.ByteSize() > MAX_RECORD_BYTES:
            raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"A group's assignments take at most {MAX_RECORD_BYTES} bytes.")
        self._turn_away(member, ErrorCode.REBALANCE_IN_PROGRESS)
        member.syncing, member.owes_sync = call, False
        answerable = [member] if group.state == _STABLE else []
        if group.state == _COMPLETING and member.id == group.leader_id:
            for each in (answerable := list(self._members)):
                each.stored.assignment = sync.assignments.get(each.id, b"")
            self._enter(_STABLE)
            self._settle()
        for each in answerable:
            if each.syncing is not None:
                synced = messages.Synced(
                    protocol_type=group.protocol_type,
                    protocol_name=group.protocol_name,
                    assignment=each.stored.assignment,
                )
                self._context.effects.reply(each.syncing, GroupReply(synced=synced))
                each.syncing = None
                self._renew(each)

    def heartbeat(self, request: GroupCall) -> None:
        self._renew(self._require_current(request))
        if self._group.state == _PREPARING:
            raise Refusal(ErrorCode.REBALANCE_IN_PROGRESS)

    def leave(self, identity: Identity, reason: str) -> None:
        """An administrator names a static member by its instance id alone. `wake` must follow."""
        if not identity.member_id and identity.instance_id in self._members.by_instance:
            self._dismiss(self._members.by_instance[identity.instance_id], Trigger.TRIGGER_MEMBER_REMOVED, reason)
        elif self._expected.pop(identity.member_id, None) is None:
            self._dismiss(self._members.require(identity), Trigger.TRIGGER_MEMBER_LEFT, reason)

    def check_commit(self, request: GroupCall) -> None:
        if request.generation < 0 and self._group.state == _EMPTY:
            self._save()
            return
        self._renew(self._require_current(request))
        if self._group.state == _COMPLETING:
            raise Refusal(ErrorCode.REBALANCE_IN_PROGRESS)

    def check_transactional_commit(self, request: GroupCall) -> None:
        """A producer that names no member is fenced only by its transactional id, as before KIP-447."""
        is_nameless = request.generation < 0 and not (request.member.member_id or request.member.instance_id)
        if is_nameless or (request.generation < 0 and self._group.state == _EMPTY):
            self._save()
        else:
            self._renew(self._require_current(request))

    def check_fetch(self, request: GroupCall) -> None:
        """Anyone may."""

    def subscribed_topics(self) -> set[str] | None:
        """None if that cannot be known."""
        return None if self._expected and not self._members else views.subscribed_topics(self._group, self._members)

    def wake(self) -> None:
        has_passed = self._context.has_passed
        self._expected = {each: deadline for each, deadline in self._expected.items() if not has_passed(deadline)}
        for member in self._members:
            if member.joining is None and member.syncing is None and has_passed(member.expires_at_ms):
                self._dismiss(member, Trigger.TRIGGER_SESSION_EXPIRED)
        stalled = [member for member in self._members if member.owes_sync]
        for member in stalled if stalled and has_passed(self._phase_ends_ms) else []:
            self._dismiss(member, Trigger.TRIGGER_MEMBER_STALLED)
        self._settle()

    def describe(self, with_members: bool) -> messages.GroupDescription:
        return views.describe(self._group, self._members if with_members else [])

    def erase(self) -> None:
        self._context.store(GroupKey(classic=True), None)

    def _check_welcome(self, identity: Identity, join: messages.Join) -> None:
        members = self._members
        is_known = identity.member_id in members.by_id or identity.instance_id in members.by_instance
        is_full = len(members) >= self._context.settings.group_max_size
        if (is_full and not is_known) or (0 if is_known else members.size_bytes) + join.ByteSize() > MAX_RECORD_BYTES:
            raise Refusal(ErrorCode.GROUP_MAX_SIZE_REACHED)
        if members.size_bytes > 2 * MAX_RECORD_BYTES:  # Its members have grown.
            raise Refusal(ErrorCode.GROUP_MAX_SIZE_REACHED)
        is_same_type = join.protocol_type == self._group.protocol_type if members else bool(join.protocol_type)
        if not is_same_type or not members.shares_any(join.protocols):
            raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    def _require_current(self, request: GroupCall) -> Member:
        member = self._members.require(request.member)
        if request.generation != self._group.generation:
            raise Refusal(ErrorCode.ILLEGAL_GENERATION)
        return member

    def _enrol(self, request: GroupCall, predecessor: Member | None = None) -> Member:
        join = request.join
        stored = messages.ClassicMember(
            identity=request.member,
            session_timeout_ms=join.session_timeout_ms,
            rebalance_timeout_ms=join.rebalance_timeout_ms,
            protocols=join.protocols,
        )
        member = Member(stored)
        if predecessor is not None:
            stored.assignment, member.owes_sync = predecessor.stored.assignment, predecessor.owes_sync
            stored.identity.instance_id = predecessor.stored.identity.instance_id
            is_same = predecessor.id == member.id
            self._turn_away(predecessor, ErrorCode.REBALANCE_IN_PROGRESS if is_same else ErrorCode.FENCED_INSTANCE_ID)
            self._members.remove(predecessor)
        self._members.add(member)
        self._renew(member)
        return member

    def _admit(self, call: Call, request: GroupCall) -> None:
        self._group.protocol_type = request.join.protocol_type
        is_gathering = self._group.state == _EMPTY or self._gathers_until_ms is not None
        self._await_rebalance(self._enrol(request), call, Trigger.TRIGGER_MEMBER_JOINED, request.join.reason)
        if is_gathering:
            self._gathers_until_ms = self._context.deadline_in(self._context.settings.group_initial_rebalance_delay_ms)

    def _rejoin(self, known: Member, call: Call, request: GroupCall) -> None:
        has_changed = list(known.stored.protocols) != list(request.join.protocols)
        member, state = self._enrol(request, known), self._group.state
        if has_changed or state == _PREPARING:
            self._await_rebalance(member, call, Trigger.TRIGGER_SUBSCRIPTION_CHANGED, request.join.reason)
        elif state == _STABLE and member.id == self._group.leader_id:  # That is how it reports new partitions.
            self._await_rebalance(member, call, Trigger.TRIGGER_LEADER_REJOINED, request.join.reason)
        else:  # It has missed the answer.
            self._answer(call, views.joined(self._group, self._members, member))

    def _replace(self, known: Member, call: Call, request: GroupCall) -> None:
        """A static member has restarted (KIP-345). The others need not notice."""
        group, member = self._group, self._enrol(request, known)
        was_leader, self._has_changed = group.leader_id == known.id, True
        if was_leader:
            group.leader_id = member.id
        if group.state != _STABLE or self._members.vote() != group.protocol_name or self._wants_others(known, member):
            self._await_rebalance(member, call, Trigger.TRIGGER_SUBSCRIPTION_CHANGED, request.join.reason)
            return
        joined = views.joined(self._group, self._members, member)
        if was_leader and request.join.can_skip_assignment:
            joined.skip_assignment = True
        elif was_leader:  # An older client would assign anew, unless it takes another for the leader.
            joined.leader_id = known.id
            joined.ClearField("members")
        self._answer(call, joined)

    def _wants_others(self, before: Member, after: Member) -> bool:
        """Whether a consumer has come back with other topics. The rest of its metadata may differ at any restart."""
        old, new = (
            consumer_payloads.subscribed_topics(each.metadata(self._group.protocol_name)) for each in (before, after)
        )
        return self._group.protocol_type == consumer_payloads.CONSUMER and set(old or []) != set(new or [])

    def _await_rebalance(self, member: Member, call: Call, trigger: Trigger.ValueType, reason: str) -> None:
        member.joining = call
        self._prepare(trigger, member, reason)

    def _dismiss(self, member: Member, trigger: Trigger.ValueType, reason: str = "") -> None:
        self._turn_away(member, ErrorCode.UNKNOWN_MEMBER_ID)
        self._members.remove(member)
        self._has_changed = True
        self._prepare(trigger, member, reason)

    def _prepare(self, trigger: Trigger.ValueType, cause: Member, reason: str) -> None:
        if self._group.state == _PREPARING:
            return
        self._timeline.begin(trigger, label_of(cause.stored.identity), reason)
        self._enter(_PREPARING)
        self._phase_ends_ms = self._deadline_of_phase()
        for member in self._members:
            member.owes_sync = False
            if member.syncing is not None:
                self._turn_away(member, ErrorCode.REBALANCE_IN_PROGRESS)

    def _settle(self) -> None:
        """Ends the joining if that is due, and stores what has changed."""
        if self._group.state == _PREPARING:
            has_passed = self._context.has_passed
            is_gathering = bool(self._members) and not has_passed(self._gathers_until_ms or 0)
            is_complete = not is_gathering and not self._expected and all(each.joining for each in self._members)
            if is_complete or has_passed(self._phase_ends_ms):
                self._end_joining()
        self._save()

    def _end_joining(self) -> None:
        group, members = self._group, self._members
        for member in members:
            if member.joining is None and not member.stored.identity.instance_id:  # A static one has its session.
                self._dismiss(member, Trigger.TRIGGER_MEMBER_STALLED)
        present = [member for member in members if member.joining is not None]
        if members and not present:
            self._phase_ends_ms = self._deadline_of_phase(_MIN_REPRIEVE_MS)
            return
        self._phase_ends_ms = self._deadline_of_phase()
        group.generation, self._gathers_until_ms = group.generation + 1, None
        if not members:
            group.protocol_name, group.leader_id, group.emptied_ms = "", "", self._context.effects.now_ms()
            self._enter(_EMPTY)
            return
        group.protocol_name = members.vote()
        if all(member.id != group.leader_id for member in present):
            group.leader_id = present[0].id
        self._enter(_COMPLETING)
        for member in present:
            if member.joining is not None:
                self._answer(member.joining, views.joined(self._group, self._members, member))
            member.joining, member.owes_sync = None, True
            self._renew(member)

    def _enter(self, state: ClassicState.ValueType) -> None:
        self._group.state, self._has_changed = state, True
        if state in (_STABLE, _EMPTY):
            owners = views.owners(self._group, self._members, self._context)
            self._timeline.end(self._group.generation, len(self._members), owners)

    def _answer(self, call: Call, joined: messages.Joined) -> None:
        self._save()  # The reply then waits for it.
        self._context.effects.reply(call, GroupReply(joined=joined))

    def _turn_away(self, member: Member, code: ErrorCode) -> None:
        for call in filter(None, (member.joining, member.syncing)):
            self._context.effects.reply(call, Refusal(code))
            self._renew(member)
        member.joining = member.syncing = None

    def _renew(self, member: Member) -> None:
        member.expires_at_ms = self._context.deadline_in(member.stored.session_timeout_ms)

    def _deadline_of_phase(self, at_least_ms: int = 1) -> int:
        return self._context.deadline_in(
            max([at_least_ms, *(each.stored.rebalance_timeout_ms for each in self._members)])
        )

    def _save(self) -> None:
        if self._has_changed:
            self._has_changed = False
            stored = messages.ClassicGroup(members=[member.stored for member in self._members])
            stored.MergeFrom(self._group)
            self._context.store(GroupKey(classic=True), stored)
