"""How a voter with an empty journal earns its vote.

It cannot tell a new cluster from a lost disk, and with a disk it lost its votes and its acknowledgements. So it takes
part in nothing until every other voter has told it its term.

If all terms are 0, no election was ever held, and it votes at once. A term rises only after a majority has synced its
right to vote, so a crash during this formation always leaves either all terms at 0 or a majority that can elect.

Otherwise it moves to a term above them all. That voids whatever it promised before, since a candidate or leader that
holds such a promise has just reported its term. The others elect a leader without it. That leader has every committed
entry, so the voter has caught up once it has committed an entry of the current term.

A journal that was seeded from a backup counts as empty. Its entries are of term 0, so Raft could not tell two seeds
apart: a quorum forms only if all voters have the same one, and a voter that finds a quorum drops its own.
"""

import logging
import math
from collections.abc import Callable, Sequence
from hashlib import sha256
from random import Random

from headrace_core.generated.raft_pb2 import RaftMessage, RaftSurvey, RaftSurveyReply
from headrace_core.journal.entry import ORIGIN
from headrace_core.journal.frames import Standing
from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.limits import HEARTBEAT_S

log = logging.getLogger(__name__)


class Admission:
    def __init__(
        self,
        peer_ids: Sequence[int],
        journal: Journal,
        random: Random,
        send: Callable[[int, RaftMessage], None],
        adopt_term: Callable[[int, int], None],
    ) -> None:
        self._peer_ids = peer_ids
        self._journal = journal
        self._send = send
        self._adopt_term = adopt_term
        self._nonce = random.getrandbits(64)  # A reply to an earlier life of this voter may predate its promises.
        self._terms: dict[int, int] = {}
        self._asks_at = -math.inf
        is_seeded = journal.term == ORIGIN.term and journal.last_index > ORIGIN.raft_index
        self._seed = sha256(journal.entry(journal.last_index).payload).digest() if is_seeded else b""
        self._strangers: set[int] = set()  # Those whose last reply named another seed.
        self._has_warned = False

    @property
    def surveying(self) -> bool:
        return self._journal.standing is Standing.SURVEYING

    @property
    def voting(self) -> bool:
        return self._journal.standing is Standing.VOTING

    def answer(self, survey: RaftMessage) -> None:
        reply = RaftSurveyReply(nonce=survey.survey.nonce, seed=self._seed)
        self._send(survey.sender_id, RaftMessage(survey_reply=reply))
        if survey.sender_id not in self._terms:
            # This answer may let the others elect. Asking back at once gets their terms while those are still 0.
            self._asks_at = -math.inf

    def note(self, reply: RaftMessage) -> None:
        if reply.survey_reply.nonce == self._nonce:
            self._terms[reply.sender_id] = max(reply.term, self._terms.get(reply.sender_id, 0))
            self._strangers.discard(reply.sender_id)
            if reply.survey_reply.seed != self._seed:
                self._strangers.add(reply.sender_id)

    def advance(self, now: float) -> None:
        journal = self._journal
        if self.surveying:
            self._survey(now)
        elif not self.voting and journal.holds(journal.commit_index, journal.term):
            log.info("This voter has caught up with the quorum and votes again")
            journal.standing = Standing.VOTING

    def _survey(self, now: float) -> None:
        silent_ids = [peer_id for peer_id in self._peer_ids if peer_id not in self._terms]
        stranger_ids = [] if silent_ids or any(self._terms.values()) else sorted(self._strangers)
        if stranger_ids and not self._has_warned:
            self._has_warned = True
            log.warning("No quorum can form until voters %s and this one are restored from one backup", stranger_ids)
        if not silent_ids and not stranger_ids:
            self._conclude()
        elif now >= self._asks_at:
            self._asks_at = now + HEARTBEAT_S
            for peer_id in silent_ids + stranger_ids:
                self._send(peer_id, RaftMessage(survey=RaftSurvey(nonce=self._nonce)))

    def _conclude(self) -> None:
        if not any(self._terms.values()):
            self._journal.standing = Standing.VOTING
            return
        if self._seed:
            log.warning("Another voter is in a quorum already, so this one drops what it was restored from")
            self._journal.truncate(ORIGIN.raft_index + 1)
        log.warning("This voter has an empty journal in an existing quorum, and will not vote until it catches up")
        peer_id, term = max(self._terms.items(), key=lambda report: report[1])
        self._adopt_term(peer_id, term + 1)
        self._journal.standing = Standing.CATCHING_UP
