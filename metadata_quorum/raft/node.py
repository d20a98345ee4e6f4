"""The pump: it feeds a replica from the event loop, and lets nothing out before the journal is synced."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from headrace_core.environment import Environment
from headrace_core.errors import CannotStart, invariant
from headrace_core.generated.raft_pb2 import RaftMessage
from headrace_core.journal.entry import ORIGIN
from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.limits import (
    HEARTBEAT_S,
    INBOX_BYTES,
    MAX_CLOCK_STEP_S,
    MAX_COMMAND_BYTES,
    MAX_SYNC_PATIENCE_S,
)
from metadata_quorum.raft.proposals import NotLeader, Proposals
from metadata_quorum.raft.replica import Outgoing, Replica

_MESSAGE_OVERHEAD_BYTES = 1024  # About what a parsed message occupies beside its content.
_WRITE_RETRY_S = 0.5

log = logging.getLogger(__name__)


class RaftNode:
    """One voter of a quorum whose members never change. Every callback is called from `run`, and must not raise."""

    def __init__(
        self,
        *,
        voter_id: int,
        voter_ids: Sequence[int],
        directory: Path,
        environment: Environment,
        applied_index: int,
        send: Callable[[int, RaftMessage], None],
        apply: Callable[[int, bytes], None],
        on_leadership: Callable[[], None],
    ) -> None:
        """Opens the journal, which blocks and needs no event loop.

        `apply` gets each command after `applied_index` in order, once it is committed and durable here. `send` may
        lose, delay, reorder or repeat. `on_leadership` follows each change of `leading_term` or `leader_id`.
        """
        if voter_id not in voter_ids or len(set(voter_ids)) < len(voter_ids) or min(voter_ids) < 0:
            raise CannotStart(f"The voters {list(voter_ids)} must be distinct, not negative, and include {voter_id}.")
        self._journal = Journal(environment.disk, directory, voter_id, voter_ids)
        if applied_index > self._journal.last_index:
            raise CannotStart(
                f"The metadata checkpoint covers Raft index {applied_index}, "
                f"but the journal in {directory} ends at {self._journal.last_index}."
            )
        self._applied_index = max(applied_index, ORIGIN.raft_index)
        self._journal.commit_index = max(self._journal.commit_index, applied_index)
        self._replica = Replica(voter_id, voter_ids, self._journal, self._applied_index, environment.random)
        self._is_sole_voter = len(voter_ids) == 1
        self._send = send
        self._apply = apply
        self._on_leadership = on_leadership
        self._inbox: list[RaftMessage] = []
        self._inbox_bytes = 0
        self._proposals = Proposals()
        self._wakeup = asyncio.Event()
        self._leader_id: int | None = None
        self._leading_term: int | None = None

    @property
    def leader_id(self) -> int | None:
        """The leader, to the best of this voter's knowledge."""
        return self._leader_id

    @property
    def leading_term(self) -> int | None:
        """The term that this voter leads, once it has applied every command of earlier terms."""
        return self._leading_term

    @property
    def commit_index(self) -> int:
        return self._journal.commit_index

    def progress_of(self, voter_id: int) -> tuple[int, float]:
        """While leading: the last index that the voter is known to hold, and the seconds since it last answered."""
        return self._replica.progress_of(voter_id)

    def receive(self, message: RaftMessage) -> None:
        """Takes a peer's message. It is dropped if it is nonsense or too much is waiting; the peer sends again."""
        if self._inbox_bytes < INBOX_BYTES:
            self._inbox.append(message)
            self._inbox_bytes += message.ByteSize() + _MESSAGE_OVERHEAD_BYTES
            self._wakeup.set()

    def propose(self, term: int, command: bytes) -> asyncio.Future[None]:
        """Commits a command as an entry of `term` or not at all, in the order of the calls.

        The future resolves after `apply`, or fails with `NotLeader`. Cancelling it does not cancel the commit. The
        caller bounds how many are in flight.
        """
        invariant(len(command) <= MAX_COMMAND_BYTES, "a command fits in one entry")
        outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if term == self._leading_term:
            self._proposals.add(command, outcome)
            self._wakeup.set()
        else:
            outcome.set_exception(NotLeader(f"this voter does not lead term {term}"))
        return outcome

    def read(self, first_index: int, max_bytes: int) -> list[tuple[int, bytes]]:
        """Applied commands from `first_index` on, with their indexes: as many as fit, and at least one if any."""
        commands: list[tuple[int, bytes]] = []
        for entry in self._journal.entries(max(first_index, ORIGIN.raft_index), self._applied_index):
            if (command := entry.command) is not None:
                max_bytes -= len(command)
                if commands and max_bytes < 0:
                    break
                commands.append((entry.raft_index, command))
        return commands

    async def run(self) -> None:
        """Runs until it is cancelled. It raises if a sync fails, and the process must then stop."""
        loop = asyncio.get_running_loop()
        clock, last_turn_at = 0.0, loop.time()
        try:
            while True:
                # While this voter was stalled it could hear nobody, so that time is not held against its peers.
                turn_at = loop.time()
                clock += min(turn_at - last_turn_at, MAX_CLOCK_STEP_S)
                last_turn_at = turn_at
                await self._turn(clock)
                await self._rest()
        finally:
            self._publish(None, None)

    async def _turn(self, now: float) -> None:
        replica = self._replica
        incoming, self._inbox, self._inbox_bytes = self._inbox, [], 0
        self._wakeup.clear()
        replica.begin_turn(now, incoming)
        self._notice_deposition()
        self._proposals.submit_batch(replica.submit)
        outgoing = replica.end_turn()
        self._notice_deposition()
        if self._journal.dirty:
            await self._persist()
        self._release(outgoing)
        self._apply_committed()
        # The no-op that opens a term is the barrier: all that precedes it has been applied once it has.
        past_barrier = self._journal.holds(self._applied_index, self._journal.term)
        self._publish(replica.leader_id, replica.term_led if past_barrier else None)

    async def _rest(self) -> None:
        idle_s = self._replica.idle_s
        if idle_s == 0 or self._proposals.any_waiting or self._wakeup.is_set():
            await asyncio.sleep(0)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(idle_s):
                await self._wakeup.wait()

    async def _persist(self) -> None:
        loop = asyncio.get_running_loop()
        await self._write()
        sync = loop.run_in_executor(None, self._journal.sync)
        patient_until = loop.time() + MAX_SYNC_PATIENCE_S
        while not sync.done() and loop.time() < patient_until:
            await asyncio.wait([sync], timeout=HEARTBEAT_S)
            if not sync.done():
                self._release(self._replica.keepalives())
        if sync.done() or self._is_sole_voter:
            await sync
            return
        # The others are about to elect without this voter, which cannot hear of it until its disk answers.
        self._publish(None, None)
        await sync
        self._replica.resign()

    async def _write(self) -> None:
        """While its disk is full a voter takes no part, so that the other roles of its process can go on."""
        has_failed = False
        while True:
            try:
                self._journal.write()
                return
            except OSError as error:
                if not has_failed:
                    log.error("The Raft journal cannot be written, so this voter waits: %s.", error.strerror)
                has_failed = True
            if not self._is_sole_voter:
                self._publish(None, None)
                self._replica.resign()
            await asyncio.sleep(_WRITE_RETRY_S)

    def _release(self, outgoing: Outgoing) -> None:
        for peer_id, message in outgoing:
            self._send(peer_id, message)

    def _apply_committed(self) -> None:
        for entry in self._journal.entries(self._applied_index + 1, self._replica.applicable_index):
            self._applied_index = entry.raft_index
            if (command := entry.command) is not None:
                self._apply(entry.raft_index, command)
                self._proposals.resolve(entry.raft_index)

    def _notice_deposition(self) -> None:
        """Ends a term's proposals before one can be submitted in another, and before another leader's is applied."""
        if self._leading_term not in (None, self._replica.term_led):
            self._publish(self._replica.leader_id, None)

    def _publish(self, leader_id: int | None, leading_term: int | None) -> None:
        if leading_term != self._leading_term:
            self._proposals.abandon()
        if (leader_id, leading_term) != (self._leader_id, self._leading_term):
            self._leader_id, self._leading_term = leader_id, leading_term
            self._on_leadership()
