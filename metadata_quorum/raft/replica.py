"""One voter's rules, with no I/O: pysyncobj behind its guards. Time and messages go in, and messages come out."""

from collections.abc import Iterable, Sequence
from random import Random

from headrace_core.errors import invariant
from headrace_core.generated.raft_pb2 import RaftAppend, RaftMessage
from headrace_core.journal.entry import ORIGIN
from metadata_quorum.raft import guards, messages
from metadata_quorum.raft.admission import Admission
from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.library import Library, LibraryMessage
from metadata_quorum.raft.limits import HEARTBEAT_S
from metadata_quorum.raft.pre_vote import PreVote

Outgoing = list[tuple[int, RaftMessage]]


class Replica:
    """A turn is `begin_turn`, any `submit`s, then `end_turn`. The journal must be synced before its messages leave."""

    def __init__(
        self, voter_id: int, voter_ids: Sequence[int], journal: Journal, applied_index: int, random: Random
    ) -> None:
        self._voter_id = voter_id
        self._peer_ids = sorted(set(voter_ids) - {voter_id})
        self._journal = journal
        self._now = 0.0
        self._outgoing: Outgoing = []
        self._announced = (0, 0)  # The last index and the commit index that the followers were last told of.
        self._paused_until: dict[int, float] = {}
        self._library = Library(
            voter_id=voter_id,
            peer_ids=self._peer_ids,
            journal=journal,
            applied_index=applied_index,
            random=random,
            send=self._send_for_library,
            may_stand=self._may_stand,
        )
        self._ballots = guards.Ballots()
        self._pre_vote = PreVote(self._peer_ids, journal, random, self._send)
        self._admission = Admission(self._peer_ids, journal, random, self._send, self._library.adopt_term)

    @property
    def term_led(self) -> int | None:
        return self._journal.term if self._library.leads else None

    @property
    def leader_id(self) -> int | None:
        timed_out = not self._library.leads and self._library.deadline < self._now
        return None if timed_out else self._library.leader_id

    @property
    def applicable_index(self) -> int:
        """Follows the commit index, by at most a few batches a turn."""
        return self._library.applied_index

    @property
    def idle_s(self) -> float | None:
        """How long the next turn can wait if nothing arrives. None is for ever."""
        if self.applicable_index < self._journal.commit_index:
            return 0.0
        if not self._peer_ids:
            return None
        remaining_s = self._library.deadline - self._now
        return HEARTBEAT_S if remaining_s < 0 else min(remaining_s + 0.001, HEARTBEAT_S + 0.001)

    def progress_of(self, voter_id: int) -> tuple[int, float]:
        """At a leader: the last index that the voter is known to hold, and the seconds since it last answered."""
        if voter_id == self._voter_id:
            return self._journal.last_index, 0.0
        last_index, answered_at = self._library.progress_of(voter_id)
        return last_index, self._now - answered_at

    def begin_turn(self, now: float, incoming: Iterable[RaftMessage]) -> None:
        self._now = now
        self._library.set_clock(now)
        for message in incoming:
            if message.sender_id in self._peer_ids and messages.is_well_formed(message):
                self._receive(message)
        self._admission.advance(now)

    def submit(self, command: bytes) -> int:
        """Returns the index of the new entry."""
        invariant(self._library.leads, "only a leader takes commands")
        self._library.submit(command)
        return self._journal.last_index

    def end_turn(self) -> Outgoing:
        for peer_id in [peer_id for peer_id, until in self._paused_until.items() if until <= self._now]:
            self._resume(peer_id)
        if self.leader_id is not None and self._journal.holds(self._journal.commit_index, self._journal.term):
            self._pre_vote.settle()
        # A new leader's first answers take a whole round trip. Later ones follow each other as its heartbeats do.
        self._library.set_grace(self._pre_vote.slowness_s)
        self._library.tick()
        if self._library.leads and self._peer_ids and self._announced != self._progress():
            self._library.hasten_appends()
            self._library.tick()
        return self._take_outgoing()

    def keepalives(self) -> Outgoing:
        """Messages that reset the peers' timeouts and speak only of the origin, so they need not wait for a sync."""
        if self._library.leads:
            for peer_id in self._peer_ids:
                self._send(peer_id, RaftMessage(append=RaftAppend(previous_index=ORIGIN.raft_index)))
        elif self.leader_id is not None:
            self._send(self.leader_id, messages.append_reply(accepted=True, next_index=ORIGIN.raft_index + 1))
        return self._take_outgoing()

    def resign(self) -> None:
        """Ends the term that this voter leads, if any. It needs a peer."""
        if self._library.leads:
            self._library.adopt_term(self._peer_ids[0], self._journal.term + 1)

    def _receive(self, message: RaftMessage) -> None:
        sender_id, kind = message.sender_id, message.WhichOneof("body")
        if kind == "survey":
            self._admission.answer(message)
        elif kind == "survey_reply":
            self._admission.note(message)
        elif not self._admission.surveying:
            if message.term > self._journal.term:
                self._library.adopt_term(sender_id, message.term)
                self._pre_vote.reassure(self._now)
            if kind == "append":
                self._receive_append(message)
            elif kind == "append_reply":
                self._receive_append_reply(message)
            elif self._admission.voting:
                self._receive_election_message(message)

    def _receive_append(self, message: RaftMessage) -> None:
        sender_id = message.sender_id
        if message.term < self._journal.term:
            # pysyncobj would stay silent, and this voter would be shut out for as long as that leader lasts.
            self._send(sender_id, messages.append_reply(accepted=False, next_index=0))
            return
        if self._library.leader_id not in (None, sender_id):
            return  # Nonsense: a term has one leader.
        self._pre_vote.reassure(self._now)
        news = guards.strip_held_entries(message.append, self._journal)
        if news is None:
            self._library.receive(sender_id, messages.to_library(message))
        elif not news.entries:
            # What follows the matched entries here may be another leader's, so the commit index stops short of it.
            commit_index = min(news.commit_index, news.previous_index)
            self._library.receive(sender_id, messages.heartbeat_to_library(message.term, commit_index))
            self._send(sender_id, messages.append_reply(accepted=True, next_index=news.previous_index + 1))
        elif news.previous_index >= self._journal.commit_index:  # No leader contradicts a committed entry.
            self._library.receive(sender_id, messages.to_library(RaftMessage(term=message.term, append=news)))

    def _receive_append_reply(self, message: RaftMessage) -> None:
        in_range = ORIGIN.raft_index < message.append_reply.next_index <= self._journal.last_index + 1
        if in_range and guards.is_of_this_term(message, self._journal):
            self._library.receive(message.sender_id, messages.to_library(message))
            if message.sender_id in self._paused_until or not message.append_reply.accepted:
                self._resume(message.sender_id)

    def _receive_election_message(self, message: RaftMessage) -> None:
        match message.WhichOneof("body"):
            case "pre_vote_request" if not self._library.leads:
                self._pre_vote.answer(self._now, message.sender_id, message.pre_vote_request)
            case "pre_vote":
                self._pre_vote.count(message.sender_id, message.pre_vote)
            case "vote_request":
                self._library.receive(message.sender_id, messages.to_library(message))
            case "vote" if self._ballots.is_first(message):
                self._library.receive(message.sender_id, messages.to_library(message))

    def _may_stand(self) -> bool:
        return self._admission.voting and self._pre_vote.canvass(self._now)

    def _send_for_library(self, peer_id: int, library_message: LibraryMessage) -> None:
        message = messages.from_library(library_message)
        if message.HasField("append"):
            self._announced = self._progress()
            if message.append.previous_index + len(message.append.entries) < self._journal.last_index:
                self._pause(peer_id)
        elif message.HasField("append_reply") and not message.append_reply.accepted:
            message.append_reply.next_index = guards.resend_index(message.append_reply.next_index, self._journal)
        self._send(peer_id, message)

    def _pause(self, peer_id: int) -> None:
        """pysyncobj would send a whole backlog at once. The next batch waits for a reply or for the next heartbeat."""
        self._library.pause(peer_id)
        self._paused_until[peer_id] = self._now + HEARTBEAT_S

    def _resume(self, peer_id: int) -> None:
        self._paused_until.pop(peer_id, None)
        self._library.resume(peer_id)
        self._library.hasten_appends()

    def _progress(self) -> tuple[int, int]:
        return self._journal.last_index, self._journal.commit_index

    def _send(self, peer_id: int, message: RaftMessage) -> None:
        message.sender_id = self._voter_id
        message.term = self._journal.term
        self._outgoing.append((peer_id, message))

    def _take_outgoing(self) -> Outgoing:
        outgoing, self._outgoing = self._outgoing, []
        return outgoing
