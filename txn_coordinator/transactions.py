"""The machine of one shard: it hands each call to its transactional id, and sees every decision through."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from headrace_core.coordinator.machine import Call, Effects
from headrace_core.coordinator.transactions import partitions_of, writer_of
from headrace_core.errors import CannotStart, ErrorCode, Refusal
from headrace_core.generated.transactions_pb2 import (
    Phase,
    ProducerEpoch,
    TransactionCall,
    TransactionKey,
    TransactionReply,
    TransactionState,
)
from headrace_core.metadata.image import Delta
from headrace_core.settings import Settings
from txn_coordinator.transactional_id import TransactionalId

FORMAT_VERSION = 1
_EXPIRY = "expiry"
_HOLD_MS = 1000  # For the markers in flight. A call that has waited so long is told to come again.
_MAX_HELD = 100
_STORE_COMPLETION_AFTER_MS = 1000  # Usually the next transaction's first write has stored it by then.
_RETRY_MS = 1000

_Name = tuple[str, str]
"""A tenant and a transactional id."""
DeliverMarkers = Callable[[str, TransactionState, int], Awaitable[None]]
"""Of a tenant's decided transaction, under a coordinator epoch."""


@dataclass(eq=False)
class _Entry:
    name: _Name
    key: bytes
    id: TransactionalId
    has_courier: bool = False
    is_completion_unstored: bool = False
    held: list[Call] = field(default_factory=list)
    held_until_ms: int = 0


class Transactions:
    def __init__(
        self,
        settings: Settings,
        deliver_markers: DeliverMarkers,
        new_producer_id: Callable[[], int],
        effects: Effects,
        state: Mapping[bytes, bytes],
    ) -> None:
        self._settings = settings
        self._deliver_markers = deliver_markers
        self._new_producer_id = new_producer_id
        self._effects = effects
        self._entries: dict[Hashable, _Entry] = {}
        for key, value in state.items():
            entry = self._new_entry(_read_key(key), TransactionState.FromString(value))
            self._entries[entry.name] = entry
            self._follow_up(entry)
        self._schedule_expiry()

    def handle(self, call: Call) -> None:
        request = TransactionCall.FromString(call.body)
        kind, name = request.WhichOneof("request"), (request.tenant, request.transactional_id)
        entry = self._entries.get(name)
        if kind == "list":
            self._reply_confirmed(call, self._list(request))
        elif kind == "peek":
            state = TransactionState() if entry is None else entry.id.state
            self._effects.reply(call, TransactionReply(number=state.number, incarnation=state.incarnation))
        elif entry is None and kind != "init":
            is_by_name = kind in ("describe", "terminate")
            code = ErrorCode.TRANSACTIONAL_ID_NOT_FOUND if is_by_name else ErrorCode.INVALID_PRODUCER_ID_MAPPING
            self._reply_confirmed(call, Refusal(code, f"There is no transactional id {name[1][:100]!r}."))
        else:
            self._serve(entry or self._new_entry(name, TransactionState()), call, request)

    def wake(self, key: Hashable) -> None:
        if key == _EXPIRY:
            self._expire()
        elif (entry := self._entries.get(key)) is not None:
            if entry.held and entry.held_until_ms <= self._effects.clock_ms():
                for call in _take_held(entry):
                    self._effects.reply(call, Refusal(ErrorCode.CONCURRENT_TRANSACTIONS))
            if (deadline_ms := entry.id.deadline_ms) is not None and deadline_ms <= self._effects.now_ms():
                with suppress(Refusal):  # Its epochs have run out, and there is no producer id just now.
                    entry.id.abort(may_resume=True)
            if entry.id.has_changed or entry.is_completion_unstored:
                self._store(entry)
            self._follow_up(entry)

    def note_metadata(self, delta: Delta) -> None:
        """A deleted topic needs no marker, which its courier sees for itself."""

    def states(self) -> list[TransactionState]:
        return [entry.id.state for entry in self._entries.values()]

    def _serve(self, entry: _Entry, call: Call, request: TransactionCall) -> None:
        outcome: TransactionReply | Refusal
        try:
            outcome = self._decide(entry.id, call, request)
        except Refusal as refusal:
            outcome = refusal
        has_changed = entry.id.has_changed
        if has_changed:
            self._entries[entry.name] = entry
            self._store(entry)
        is_early = isinstance(outcome, Refusal) and outcome.code == ErrorCode.CONCURRENT_TRANSACTIONS
        if is_early and len(entry.held) < _MAX_HELD:
            if not entry.held:
                entry.held_until_ms = self._effects.clock_ms() + _HOLD_MS
            entry.held.append(call)
        elif has_changed:
            self._effects.reply(call, outcome)
        else:
            self._reply_confirmed(call, outcome)
        self._follow_up(entry)

    def _decide(self, found: TransactionalId, call: Call, request: TransactionCall) -> TransactionReply:
        producer, state = ProducerEpoch(id=request.producer_id, epoch=request.producer_epoch), found.state
        match request.WhichOneof("request"):
            case "init":
                if not 0 < request.init.timeout_ms <= self._settings.transaction_max_timeout_ms:
                    raise Refusal(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
                found.init(producer if producer.id >= 0 else None, request.init)
            case "add":
                image = self._effects.image  # A courier takes a partition that the image lacks for a deleted one.
                is_behind = call.metadata_offset > image.offset
                if is_behind and not all(image.partition(*each) for each in partitions_of(request.add)):
                    raise Refusal(ErrorCode.NOT_COORDINATOR)  # The caller tries again in a moment.
                found.add(producer, request.add, self._effects.now_ms())
            case "verify":
                found.verify(producer, request.verify)
            case "end":
                found.end(producer, request.end, self._effects.now_ms())
            case "terminate":
                found.abort(may_resume=False)
            case "describe":
                return TransactionReply(transactions={request.transactional_id: state})
        return TransactionReply(
            producer_id=state.producer.id,
            producer_epoch=state.producer.epoch,
            number=state.number,
            metadata_offset=self._effects.image.offset,
        )

    def _list(self, request: TransactionCall) -> TransactionReply:
        reply, wanted = TransactionReply(), set(request.list.producer_ids)
        for entry in self._entries.values():
            (tenant, name), state = entry.name, entry.id.state
            if tenant == request.tenant and (writer_of(state).id in wanted or not wanted):
                reply.transactions[name].CopyFrom(state)
                if not wanted:
                    reply.transactions[name].ClearField("participants")
        return reply

    def _reply_confirmed(self, call: Call, outcome: TransactionReply | Refusal) -> None:
        """A deposed owner could vouch for a transaction that has ended, or fence a producer that is current."""
        self._effects.confirm_ownership()
        self._effects.reply(call, outcome)

    def _follow_up(self, entry: _Entry) -> None:
        """Starts whatever the entry's state calls for."""
        effects, state = self._effects, entry.id.state
        if state.phase == Phase.PHASE_PREPARED and not entry.has_courier:
            entry.has_courier = True
            errand = partial(self._deliver_markers, entry.name[0], state, effects.epoch)
            effects.send_errand(errand, partial(self._complete, entry))
        if entry.held:
            effects.wake_at(entry.held_until_ms, entry.name)
        if (deadline_ms := entry.id.deadline_ms) is not None:
            left_ms = deadline_ms - effects.now_ms()
            effects.wake_at(effects.clock_ms() + (left_ms if left_ms > 0 else _RETRY_MS), entry.name)

    def _complete(self, entry: _Entry) -> None:
        entry.id.complete()
        entry.has_courier, entry.is_completion_unstored = False, True
        self._effects.wake_at(self._effects.clock_ms() + _STORE_COMPLETION_AFTER_MS, entry.name)
        for call in _take_held(entry):
            self.handle(call)

    def _store(self, entry: _Entry) -> None:
        entry.is_completion_unstored = False
        self._effects.write(entry.key, entry.id.take_changes(self._effects.now_ms()))

    def _expire(self) -> None:
        cutoff_ms = self._effects.now_ms() - self._settings.transactional_id_expiration_ms
        for entry in [each for each in self._entries.values() if each.id.has_idled_since(cutoff_ms)]:
            self._effects.write(self._entries.pop(entry.name).key, None)
        self._schedule_expiry()

    def _schedule_expiry(self) -> None:
        interval_ms = self._settings.transaction_remove_expired_transaction_cleanup_interval_ms
        self._effects.wake_at(self._effects.clock_ms() + interval_ms, _EXPIRY)

    def _new_entry(self, name: _Name, state: TransactionState) -> _Entry:
        key = bytes([FORMAT_VERSION]) + TransactionKey(tenant=name[0], transactional_id=name[1]).SerializeToString()
        return _Entry(name, key, TransactionalId(state, self._new_producer_id))


def _take_held(entry: _Entry) -> list[Call]:
    held, entry.held = entry.held, []
    return held


def _read_key(key: bytes) -> _Name:
    if key[0] != FORMAT_VERSION:
        raise CannotStart(
            f"A transaction's state has format version {key[0]}, and this Headrace reads {FORMAT_VERSION}."
        )
    parsed = TransactionKey.FromString(key[1:])
    return parsed.tenant, parsed.transactional_id
