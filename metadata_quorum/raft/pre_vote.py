"""Guard E: a voter raises its term only after a majority has said that it has no live leader either.

Otherwise a voter that was cut off returns with a high term and deposes a leader that the others are content with.

Support that comes after its round has lapsed doubles the length of the next, until there is a leader again. With
rounds of one length, overloaded voters would elect nobody for as long as their load lasted.
"""

import math
from collections.abc import Callable, Sequence
from random import Random

from headrace_core.generated.raft_pb2 import RaftMessage, RaftPreVote, RaftPreVoteRequest
from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.limits import HEARTBEAT_S, LEADER_ALIVE_S, MAX_CANVASS_S, MIN_ELECTION_TIMEOUT_S


class PreVote:
    def __init__(
        self, peer_ids: Sequence[int], journal: Journal, random: Random, send: Callable[[int, RaftMessage], None]
    ) -> None:
        self._peer_ids = peer_ids
        self._journal = journal
        self._random = random
        self._send = send
        self._nonce = 0
        self._supporters: set[int] = set()
        self._lapses_at = -math.inf  # Of the round of asking: support that is older says little about the present.
        self._asks_at = -math.inf
        self._content_until = -math.inf
        self._quiet_until = -math.inf
        self._round_s = MIN_ELECTION_TIMEOUT_S
        self._support_was_late = False

    @property
    def slowness_s(self) -> float:
        """How much longer than usual the peers' answers may take, to judge by this election."""
        return self._round_s - MIN_ELECTION_TIMEOUT_S

    def settle(self) -> None:
        """The election is over: a live leader has committed an entry of its term."""
        self._round_s = MIN_ELECTION_TIMEOUT_S
        self._support_was_late = False
        self._quiet_until = -math.inf

    def reassure(self, now: float) -> None:
        """A leader was heard, or a term began whose election needs time. Support gathered before that is void."""
        self._content_until = now + LEADER_ALIVE_S
        self._lapses_at = -math.inf
        if self.slowness_s:  # Timeouts that differ by less than a message takes would split every vote.
            self._quiet_until = now + self._random.uniform(0, 2 * self.slowness_s)

    def canvass(self, now: float) -> bool:
        """Called while the election timeout has passed. Asks the peers, and returns whether a majority agrees."""
        if now < max(self._content_until, self._quiet_until):
            return False
        if now >= self._lapses_at:
            self._nonce = self._random.getrandbits(64)
            self._supporters.clear()
            if self._support_was_late and self._lapses_at > -math.inf:
                self._round_s = min(2 * self._round_s, MAX_CANVASS_S)
            self._support_was_late = False
            self._lapses_at = now + self._round_s
            self._asks_at = now
        if 2 * (len(self._supporters) + 1) > len(self._peer_ids) + 1:
            self.reassure(now)
            return True
        if now >= self._asks_at:
            self._asks_at = now + HEARTBEAT_S
            journal = self._journal
            request = RaftPreVoteRequest(nonce=self._nonce, last_index=journal.last_index, last_term=journal.last_term)
            for peer_id in self._peer_ids:
                self._send(peer_id, RaftMessage(pre_vote_request=request))
        return False

    def answer(self, now: float, sender_id: int, request: RaftPreVoteRequest) -> None:
        """Called only while this voter does not lead. A refusal is silence."""
        up_to_date = (request.last_term, request.last_index) >= (self._journal.last_term, self._journal.last_index)
        if up_to_date and now >= self._content_until:
            self._send(sender_id, RaftMessage(pre_vote=RaftPreVote(nonce=request.nonce)))

    def count(self, sender_id: int, pre_vote: RaftPreVote) -> None:
        if pre_vote.nonce == self._nonce:
            self._supporters.add(sender_id)
        else:
            self._support_was_late = True
