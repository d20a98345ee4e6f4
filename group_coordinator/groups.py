"""The machine of one shard: it finds the group that a call names, and hands the call on."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from group_coordinator.classic.membership import ClassicMembership
from group_coordinator.consumer.membership import JOINING, ConsumerMembership, check_heartbeat
from group_coordinator.context import Context, GroupName, read_key
from group_coordinator.group import Group
from group_coordinator.markers import Markers
from headrace_core.coordinator.machine import MAX_RECORD_BYTES, Call, Effects
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import GroupCall, GroupKey, GroupReply, LastMarker
from headrace_core.metadata.image import Delta
from headrace_core.settings import Settings

_EXPIRY = "expiry"
_BYTES_PER_KEY = 96  # At most, besides the group's name.


class Groups:
    def __init__(self, settings: Settings, effects: Effects, state: Mapping[bytes, bytes]) -> None:
        self._settings = settings
        self._effects = effects
        self._markers = Markers(Context(("", ""), effects, settings))
        records: dict[GroupName, list[tuple[GroupKey, bytes]]] = defaultdict(list)
        for encoded, value in state.items():
            key = read_key(encoded)
            if key.HasField("producer_id"):
                self._markers.restore(key.producer_id, LastMarker.FromString(value))
            else:
                records[key.tenant, key.group_id].append((key, value))
        self._groups: dict[Hashable, Group] = {
            name: Group(Context(name, effects, settings), each) for name, each in records.items()
        }
        self._forget_deleted_topics()
        self._schedule_expiry()
        # Each returns the reply, or None if that is left to the group.
        self._handlers: dict[str | None, Callable[[Call, GroupCall], GroupReply | None]] = {
            "join": self._join,
            "sync": lambda call, request: self._classic(request).sync(call, request),
            "heartbeat": self._heartbeat,
            "leave": self._leave,
            "consumer_heartbeat": self._consumer_heartbeat,
            "commit": self._commit,
            "marker": self._marker,
            "fetch_offsets": self._fetch_offsets,
            "delete_offsets": self._delete_offsets,
            "describe": lambda _, request: GroupReply(groups=[self._require(request).describe(with_members=True)]),
            "list": self._list,
            "survey": lambda *_: GroupReply(progress=[group.progress() for group in self._groups.values()]),
            "delete": self._delete,
            "history": self._history,
        }

    def handle(self, call: Call) -> None:
        request = GroupCall.FromString(call.body)
        if (reply := self._handlers[request.WhichOneof("request")](call, request)) is not None:
            self._effects.reply(call, reply)

    def wake(self, key: Hashable) -> None:
        if key in self._groups:
            self._groups[key].membership.wake()
        elif key == _EXPIRY:
            for name, group in list(self._groups.items()):
                group.expire_offsets()
                if group.membership.is_empty and not (group.offsets.committed or group.offsets.pending):
                    self._groups.pop(name).erase()
            self._markers.expire()
            self._schedule_expiry()

    def note_metadata(self, delta: Delta) -> None:
        if delta.deleted_topics:
            self._forget_deleted_topics()

    def groups(self) -> list[Group]:
        return list(self._groups.values())

    def _join(self, call: Call, request: GroupCall) -> None:
        join, settings = request.join, self._settings
        if (
            not settings.group_min_session_timeout_ms
            <= join.session_timeout_ms
            <= settings.group_max_session_timeout_ms
        ):
            raise Refusal(ErrorCode.INVALID_SESSION_TIMEOUT)
        if request.member.member_id:
            self._classic(request).join(call, request)
        elif join.protocol_type and join.protocols:
            self._find_or_create(request).as_classic().join(call, request)
        else:
            raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    def _heartbeat(self, call: Call, request: GroupCall) -> GroupReply:
        self._classic(request).heartbeat(request)
        return GroupReply()

    def _leave(self, call: Call, request: GroupCall) -> GroupReply:
        membership, reply = self._require(request, ErrorCode.UNKNOWN_MEMBER_ID).membership, GroupReply()
        for identity in request.leave.members:
            try:
                membership.leave(identity, request.leave.reason)
                reply.error_codes.append(ErrorCode.NONE)
            except Refusal as refusal:
                reply.error_codes.append(refusal.code)
        membership.wake()
        return reply

    def _consumer_heartbeat(self, call: Call, request: GroupCall) -> GroupReply:
        check_heartbeat(request)
        if request.generation == JOINING:
            return GroupReply(assigned=self._find_or_create(request).as_consumer().heartbeat(request))
        if not isinstance(membership := self._require(request).membership, ConsumerMembership):
            raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, "The group uses the classic protocol.")
        return GroupReply(assigned=membership.heartbeat(request))

    def _commit(self, call: Call, request: GroupCall) -> GroupReply:
        image, offsets = self._effects.image, request.commit.offsets
        if call.metadata_offset > image.offset and not all(image.partition(o.topic_id, o.partition) for o in offsets):
            raise Refusal(ErrorCode.NOT_COORDINATOR)  # The caller tries again in a moment.
        if len(call.body) + len(offsets) * (len(request.group_id.encode()) + _BYTES_PER_KEY) > MAX_RECORD_BYTES:
            raise Refusal(ErrorCode.INVALID_COMMIT_OFFSET_SIZE)
        transaction = request.commit.transaction if request.commit.HasField("transaction") else None
        if transaction is not None and self._markers.has_ended(transaction):
            raise Refusal(ErrorCode.TRANSACTION_ABORTABLE, "The transaction has ended meanwhile.")
        group = self._find_or_create(request) if request.generation < 0 else self._require(request)
        if transaction is None:
            group.membership.check_commit(request)
        else:
            group.membership.check_transactional_commit(request)
        return GroupReply(error_codes=[group.offsets.commit(offset, transaction) for offset in offsets])

    def _marker(self, call: Call, request: GroupCall) -> GroupReply:
        """It names its transaction, so it is harmless however late it comes, and from whichever coordinator."""
        self._effects.confirm_ownership()
        self._markers.add(request.marker.transaction)
        if (group := self._groups.get((request.tenant, request.group_id))) is not None:
            group.offsets.end_transaction(request.marker.transaction, request.marker.commits)
        return GroupReply()

    def _fetch_offsets(self, call: Call, request: GroupCall) -> GroupReply:
        self._effects.confirm_ownership()  # A consumer that is told an old offset reads records again, or skips them.
        if (group := self._groups.get((request.tenant, request.group_id))) is None:
            return GroupReply()
        group.membership.check_fetch(request)
        unstable = group.offsets.unstable() if request.fetch_offsets.must_be_stable else []
        return GroupReply(offsets=group.offsets.find(request.fetch_offsets), unstable=unstable)

    def _delete_offsets(self, call: Call, request: GroupCall) -> GroupReply:
        return GroupReply(error_codes=self._require(request).delete_offsets(request.delete_offsets.offsets))

    def _list(self, call: Call, request: GroupCall) -> GroupReply:
        groups = [group for group in self._groups.values() if group.tenant == request.tenant]
        return GroupReply(groups=[group.describe(with_members=False) for group in groups])

    def _delete(self, call: Call, request: GroupCall) -> GroupReply:
        if not self._require(request).membership.is_empty:
            raise Refusal(ErrorCode.NON_EMPTY_GROUP, "The group has members.")
        self._groups.pop((request.tenant, request.group_id)).erase()
        return GroupReply()

    def _history(self, call: Call, request: GroupCall) -> GroupReply:
        rebalances = self._require(request).timeline.rebalances
        return GroupReply(rebalances=[rebalances[number] for number in sorted(rebalances)])

    def _require(self, request: GroupCall, otherwise: ErrorCode = ErrorCode.GROUP_ID_NOT_FOUND) -> Group:
        if (group := self._groups.get((request.tenant, request.group_id))) is None:
            self._effects.confirm_ownership()
            raise Refusal(otherwise, f"There is no group {request.group_id[:100]!r}.")
        return group

    def _classic(self, request: GroupCall) -> ClassicMembership:
        if not isinstance(
            membership := self._require(request, ErrorCode.UNKNOWN_MEMBER_ID).membership, ClassicMembership
        ):
            raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID)
        return membership

    def _find_or_create(self, request: GroupCall) -> Group:
        name = request.tenant, request.group_id
        if name not in self._groups:
            if request.must_exist:
                raise Refusal(ErrorCode.POLICY_VIOLATION)
            self._groups[name] = Group(Context(name, self._effects, self._settings))
        return self._groups[name]

    def _forget_deleted_topics(self) -> None:
        for group in self._groups.values():
            group.forget_deleted_topics()

    def _schedule_expiry(self) -> None:
        self._effects.wake_at(self._effects.clock_ms() + self._settings.offsets_retention_check_interval_ms, _EXPIRY)
