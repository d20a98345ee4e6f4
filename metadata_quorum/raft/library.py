"""pysyncobj as a deterministic state machine, with no thread, socket, file, clock or dice of its own.

Every use of its private members is in this module.
"""

import _socket
import math
import socket
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from random import Random
from typing import Any, NoReturn

from pysyncobj import SyncObj, SyncObjConf, serializer, syncobj, tcp_connection
from pysyncobj.node import Node
from pysyncobj.transport import Transport

from headrace_core.errors import BrokenInvariant
from headrace_core.journal.entry import Entry, payload_of
from metadata_quorum.raft import limits
from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.limits import take_batch

LibraryMessage = dict[str, Any]

socket.inet_ntop = _socket.inet_ntop  # Importing pysyncobj replaces it with one that works only on Windows.

_now: ContextVar[float] = ContextVar("raft_clock")
"""pysyncobj reads one clock for the whole module, so each voter sets it before it calls in."""


class _NoPickle:
    def __getattr__(self, name: str) -> NoReturn:
        raise BrokenInvariant(f"pysyncobj never reaches pickle.{name}")


syncobj.pickle = serializer.pickle = tcp_connection.pickle = _NoPickle()
syncobj.monotonicTime = _now.get
syncobj.createJournal = lambda journal: journal  # It is called with the setting `journalFile`.


class Library:
    """One voter's instance. `send` and `may_stand` are called from within `receive` and `tick`."""

    def __init__(
        self,
        *,
        voter_id: int,
        peer_ids: Sequence[int],
        journal: Journal,
        applied_index: int,
        random: Random,
        send: Callable[[int, LibraryMessage], None],
        may_stand: Callable[[], bool],
    ) -> None:
        self.set_clock(0.0)
        self._peers = {peer_id: Node(peer_id) for peer_id in peer_ids}
        self._transport = _Transport(send)
        self._raft = _HookedSyncObj(
            Node(voter_id), list(self._peers.values()), _configure(journal), self._transport, random, may_stand
        )
        self._fallback_s = self._raft.conf.leaderFallbackTimeout
        self._raft._SyncObj__raftLastApplied = applied_index
        if not peer_ids:
            self._raft._SyncObj__raftElectionDeadline = -math.inf
        for peer_id in peer_ids:
            self.resume(peer_id)

    @property
    def leader_id(self) -> int | None:
        leader = self._raft._getLeader()
        return None if leader is None else int(leader.id)

    @property
    def leads(self) -> bool:
        return bool(self._raft._isLeader())

    @property
    def applied_index(self) -> int:
        return int(self._raft.raftLastApplied)

    @property
    def deadline(self) -> float:
        """When a leader's next heartbeat is due, or anyone else's election timeout."""
        raft = self._raft
        return float(raft._SyncObj__newAppendEntriesTime if self.leads else raft._SyncObj__raftElectionDeadline)

    def progress_of(self, peer_id: int) -> tuple[int, float]:
        """At a leader: the last index that the peer is known to hold, and when it last answered."""
        peer = self._peers[peer_id]
        return self._raft._SyncObj__raftMatchIndex[peer], self._raft._SyncObj__lastResponseTime[peer]

    def set_clock(self, now: float) -> None:
        _now.set(now)

    def receive(self, sender_id: int, message: LibraryMessage) -> None:
        self._transport._onMessageReceived(self._peers[sender_id], message)

    def adopt_term(self, sender_id: int, term: int) -> None:
        """pysyncobj learns terms only from requests, so this poses as a candidate for whom nobody can vote."""
        self.receive(sender_id, {"type": "request_vote", "term": term, "last_log_term": -1, "last_log_index": -1})

    def submit(self, command: bytes) -> None:
        """Appends to the journal at once, so the command cannot wait in pysyncobj's queue for another term."""
        self._raft._applyCommand(payload_of(command), None)
        self._raft._checkCommandsToApply()

    def tick(self) -> None:
        """Runs the timers, advances the commit index, and advances `applied_index` by at most a batch."""
        self._raft.doTick(0)

    def set_grace(self, grace_s: float) -> None:
        """A leader waits this much longer than usual for a majority's answers before it steps down."""
        self._raft.conf.leaderFallbackTimeout = self._fallback_s + grace_s

    def hasten_appends(self) -> None:
        """Makes the next tick send to every peer that is not paused."""
        self._raft._SyncObj__newAppendEntriesTime = -math.inf

    def pause(self, peer_id: int) -> None:
        """Stops the appends to a peer, even in the middle of a tick."""
        self._transport._onNodeDisconnected(self._peers[peer_id])

    def resume(self, peer_id: int) -> None:
        self._transport._onNodeConnected(self._peers[peer_id])


def _configure(journal: Journal) -> SyncObjConf:
    return SyncObjConf(
        journalFile=_JournalView(journal),
        autoTick=False,
        useFork=False,
        commandsWaitLeader=False,
        dynamicMembershipChange=False,
        appendEntriesUseBatch=True,
        appendEntriesPeriod=limits.HEARTBEAT_S,
        appendEntriesBatchSizeBytes=limits.BATCH_BYTES,
        raftMinTimeout=limits.MIN_ELECTION_TIMEOUT_S,
        raftMaxTimeout=limits.MAX_ELECTION_TIMEOUT_S,
        leaderFallbackTimeout=limits.LEADER_FALLBACK_S,
        logCompactionMinEntries=math.inf,
        logCompactionMinTime=math.inf,
    )


# ruff: noqa: N802 - the methods below have pysyncobj's names.


class _Transport(Transport):  # type: ignore[misc]
    def __init__(self, send: Callable[[int, LibraryMessage], None]) -> None:
        super().__init__(None, None, [])
        self._send = send

    def send(self, node: Node, message: LibraryMessage) -> bool:
        self._send(node.id, message)
        return True


class _HookedSyncObj(SyncObj):  # type: ignore[misc]
    def __init__(
        self,
        node: Node,
        peers: list[Node],
        configuration: SyncObjConf,
        transport: _Transport,
        random: Random,
        may_stand: Callable[[], bool],
    ) -> None:
        self._random = random
        self._may_stand = may_stand
        super().__init__(node, peers, configuration, transport=transport)

    def _SyncObj__generateRaftTimeout(self) -> float:
        return self._random.uniform(self.conf.raftMinTimeout, self.conf.raftMaxTimeout)

    def _SyncObj__connectedToAnyone(self) -> bool:
        """Asked on each tick after the election timeout. True starts an election."""
        return self._may_stand()

    def _SyncObj__doApplyCommand(self, payload: bytes) -> None:
        """Does nothing: the entry may not be durable yet. The pump applies it from the journal, after the sync."""


class _JournalView:
    """The journal as the list that pysyncobj expects, in which position 0 holds index 1."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def __len__(self) -> int:
        return self._journal.last_index

    def __getitem__(self, key: int | slice) -> Entry | list[Entry]:
        """A slice stops after one batch, where pysyncobj would load all the rest of the journal.

        It comes back for the remainder. To find a conflict it needs two entries, and no single one fills a batch.
        """
        if isinstance(key, slice):
            start, stop, _ = key.indices(len(self))
            return take_batch(self._journal.entries(start + 1, stop))
        return self._journal.entry(key + 1 if key >= 0 else len(self) + key + 1)

    def add(self, payload: bytes, index: int, term: int) -> None:
        self._journal.append(Entry(payload, index, term))

    def deleteEntriesFrom(self, position: int) -> None:
        self._journal.truncate(position + 1)

    def getCurrentTerm(self) -> int:
        return self._journal.term

    def getVotedForNodeId(self) -> int | None:
        return self._journal.voted_for

    def setCurrentTerm(self, term: int, voted_for: int | None) -> None:
        self._journal.term = term
        self._journal.voted_for = voted_for

    def getRaftCommitIndex(self) -> int:
        return self._journal.commit_index

    def setRaftCommitIndex(self, index: int) -> None:
        self._journal.commit_index = index

    def onOneSecondTimer(self) -> None:
        """pysyncobj's own journal saves its commit index here."""
