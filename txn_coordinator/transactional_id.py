"""One transactional id: who may use it, and how far its latest transaction has got.

    EMPTY or COMPLETE --add--> ONGOING --end, timeout or a new producer--> PREPARED --all markers written--> COMPLETE

What has to wait for the markers is refused with CONCURRENT_TRANSACTIONS.
"""

from collections.abc import Callable

from headrace_core.coordinator.machine import MAX_RECORD_BYTES
from headrace_core.coordinator.transactions import is_unfinished, partitions_of
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.transactions_pb2 import (
    EndTransaction,
    InitProducer,
    Participants,
    Phase,
    ProducerEpoch,
    TransactionState,
    Verdict,
)

LAST_EPOCH = 32_766
"""An epoch has 16 bits, and the marker that fences a producer needs the next."""
_EMPTY, _ONGOING, _PREPARED = Phase.PHASE_EMPTY, Phase.PHASE_ONGOING, Phase.PHASE_PREPARED


class TransactionalId:
    def __init__(self, state: TransactionState, new_producer_id: Callable[[], int]) -> None:
        self.state = state
        self.has_changed = False
        """Set by whatever must be stored before it is answered."""
        self._new_producer_id = new_producer_id
        self._partitions = set(partitions_of(state.participants))

    @property
    def deadline_ms(self) -> int | None:
        return self.state.started_ms + self.state.timeout_ms if self.state.phase == _ONGOING else None

    def has_idled_since(self, cutoff_ms: int) -> bool:
        return not is_unfinished(self.state) and self.state.updated_ms <= cutoff_ms

    def take_changes(self, now_ms: int) -> bytes:
        """The state to store. It goes on from those bytes, for the reason that `renewal` gives."""
        self.state.updated_ms = now_ms
        stored = self.state.SerializeToString()
        self.state, self.has_changed = TransactionState.FromString(stored), False
        return stored

    def init(self, known_as: ProducerEpoch | None, init: InitProducer) -> None:
        """A new producer fences the last. One that says who it is only wants a fresh epoch (KIP-360)."""
        state = self.state
        if init.HasField("incarnation") and init.incarnation != state.incarnation:
            raise _delayed()
        is_new_id = not state.HasField("producer")
        is_repeated = known_as is not None and self._was(known_as)
        if known_as is not None and not (is_new_id or is_repeated or known_as == state.producer):
            raise _fenced()
        if state.phase == _ONGOING:
            if is_repeated:
                return
            self.abort(may_resume=known_as is not None)
        self._require_no_markers_in_flight()
        if not is_repeated:
            self._bump_epoch(may_resume=known_as is not None)
            if known_as is None:
                state.incarnation += 1
            else:
                state.previous.CopyFrom(known_as)
        if not is_repeated or state.verdict.bumps_epoch:  # Or else the producer has ended one since, and may ask again.
            state.phase, state.started_ms = _EMPTY, -1
        state.timeout_ms, self.has_changed = init.timeout_ms, True

    def add(self, producer: ProducerEpoch, wanted: Participants, now_ms: int) -> None:
        state = self._require(producer)
        self._require_no_markers_in_flight()
        if wanted.group_ids and state.phase == _ONGOING and state.ByteSize() > MAX_RECORD_BYTES:
            raise Refusal(ErrorCode.INVALID_REQUEST, "The transaction has too many groups.")
        if state.phase != _ONGOING:
            state.phase, state.number, state.started_ms = _ONGOING, state.number + 1, now_ms
            state.ClearField("verdict")
            self._forget_participants()
        for topic in wanted.topics:
            if indexes := [n for n in dict.fromkeys(topic.partitions) if (topic.topic_id, n) not in self._partitions]:
                state.participants.topics.add(topic_id=topic.topic_id, partitions=indexes)
                self._partitions.update((topic.topic_id, index) for index in indexes)
                self.has_changed = True
        for group_id in wanted.group_ids:
            if group_id not in state.participants.group_ids:
                state.participants.group_ids.append(group_id)
                self.has_changed = True

    def verify(self, producer: ProducerEpoch, wanted: Participants) -> None:
        state = self._require(producer)
        if not (
            state.phase == _ONGOING
            and self._partitions.issuperset(partitions_of(wanted))
            and all(each in state.participants.group_ids for each in wanted.group_ids)
        ):
            raise Refusal(ErrorCode.TRANSACTION_ABORTABLE, "It was not added to the producer's open transaction.")

    def end(self, producer: ProducerEpoch, end: EndTransaction, now_ms: int) -> None:
        """With `bumps_epoch` a repeated call names the previous epoch, and so cannot end the next transaction."""
        state = self.state
        if end.HasField("number") and end.number != state.number:
            raise _delayed()
        if end.bumps_epoch and self._was(producer):
            if state.phase in (_EMPTY, _ONGOING):
                raise _fenced()
            self._require_verdict(end.commits)
        elif self._require(producer).phase == _ONGOING:
            self._decide(end.commits, end.bumps_epoch, may_resume=True)
        elif not end.bumps_epoch:
            self._require_verdict(end.commits)
        elif end.commits:
            raise Refusal(ErrorCode.INVALID_TXN_STATE, "No transaction is open.")
        else:  # The producer cannot know whether its first batch has arrived, and the new epoch keeps that out.
            self._require_no_markers_in_flight()
            self._decide(commits=False, bumps_epoch=True, may_resume=True)
            self._forget_participants()
            state.started_ms = now_ms

    def abort(self, may_resume: bool) -> None:
        """Behind the producer's back. If it `may_resume`, it can ask for the new epoch."""
        if self.state.phase != _ONGOING:
            raise Refusal(ErrorCode.INVALID_TXN_STATE, "No transaction is open.")
        self._decide(commits=False, bumps_epoch=True, may_resume=may_resume)

    def complete(self) -> None:
        """That need not be stored at once: a new owner would only write the markers again."""
        self.state.phase = Phase.PHASE_COMPLETE

    def _decide(self, commits: bool, bumps_epoch: bool, may_resume: bool) -> None:
        verdict = Verdict(producer=self.state.producer, commits=commits, bumps_epoch=bumps_epoch)
        if bumps_epoch:
            self._bump_epoch(may_resume)
        self.state.verdict.CopyFrom(verdict)
        self.state.phase, self.has_changed = _PREPARED, True

    def _bump_epoch(self, may_resume: bool) -> None:
        state = self.state
        if state.HasField("producer") and state.producer.epoch < LAST_EPOCH:
            bumped = ProducerEpoch(id=state.producer.id, epoch=state.producer.epoch + 1)
        else:
            bumped = ProducerEpoch(id=self._new_producer_id())  # It may refuse, so nothing has changed yet.
        if may_resume:
            state.previous.CopyFrom(state.producer)
        else:
            state.ClearField("previous")
        state.producer.CopyFrom(bumped)

    def _forget_participants(self) -> None:
        self.state.ClearField("participants")
        self._partitions.clear()
        self.has_changed = True

    def _was(self, producer: ProducerEpoch) -> bool:
        return self.state.HasField("previous") and producer == self.state.previous

    def _require(self, producer: ProducerEpoch) -> TransactionState:
        if producer.id != self.state.producer.id and not self._was(producer):
            raise Refusal(ErrorCode.INVALID_PRODUCER_ID_MAPPING, "The transactional id has another producer id.")
        if producer != self.state.producer:
            raise _fenced()
        return self.state

    def _require_verdict(self, commits: bool) -> None:
        if self.state.phase == _EMPTY:
            raise Refusal(ErrorCode.INVALID_TXN_STATE, "No transaction is open.")
        if self.state.verdict.commits != commits:
            raise Refusal(ErrorCode.INVALID_TXN_STATE, "The transaction has ended the other way.")

    def _require_no_markers_in_flight(self) -> None:
        if self.state.phase == _PREPARED:
            raise Refusal(ErrorCode.CONCURRENT_TRANSACTIONS, "The last transaction's markers are still being written.")


def _fenced() -> Refusal:
    return Refusal(ErrorCode.PRODUCER_FENCED, "The transactional id has a newer epoch.")


def _delayed() -> Refusal:
    return Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, "The call was delayed.")
