"""Guards A to D: what pysyncobj needs on a network that delays, reorders and repeats. Guard E is `pre_vote`."""

from dataclasses import dataclass, field

from headrace_core.generated.raft_pb2 import RaftAppend, RaftMessage
from metadata_quorum.raft.journal import Journal


def strip_held_entries(append: RaftAppend, journal: Journal) -> RaftAppend | None:
    """Guard A. Returns the append without the entries already held, or None if it does not join on to the journal.

    pysyncobj removes everything after an append's previous index, even entries that match and were acknowledged. After
    this, the first entry that remains is either new or in true conflict.
    """
    index, term = append.previous_index, append.previous_term
    if not journal.holds(index, term):
        return None
    for entry in append.entries:
        if not journal.holds(index + 1, entry.term):
            break
        index, term = index + 1, entry.term
    remaining = append.entries[index - append.previous_index :]
    return RaftAppend(previous_index=index, previous_term=term, entries=remaining, commit_index=append.commit_index)


def is_of_this_term(reply: RaftMessage, journal: Journal) -> bool:
    """Guard B. An acknowledgement from an earlier term speaks of entries that may since have been replaced."""
    return reply.term == journal.term


@dataclass
class Ballots:
    """Guard C. pysyncobj counts the votes that arrive, not the voters that sent them."""

    _last_terms: dict[int, int] = field(default_factory=dict)

    def is_first(self, vote: RaftMessage) -> bool:
        if vote.term <= self._last_terms.get(vote.sender_id, 0):
            return False
        self._last_terms[vote.sender_id] = vote.term
        return True


def resend_index(proposed_index: int, journal: Journal) -> int:
    """Guard D. Where a rejection tells the leader to resume: no later than the first entry that may differ.

    pysyncobj steps back one entry for each rejection, and the rejection of its next batch undoes the step.
    """
    return min(proposed_index, journal.commit_index + 1)
