"""Translates between our protobuf messages and pysyncobj's dictionaries.

The schema has no way to say "snapshot", "chunk", "forwarded command" or "transfer", so no peer can reach that code.
"""

from itertools import pairwise

from headrace_core.errors import BrokenInvariant
from headrace_core.generated.raft_pb2 import (
    RaftAppend,
    RaftAppendReply,
    RaftEntry,
    RaftMessage,
    RaftVote,
    RaftVoteRequest,
)
from headrace_core.journal.entry import ORIGIN, Entry, payload_of
from metadata_quorum.raft.library import LibraryMessage
from metadata_quorum.raft.limits import MAX_COMMAND_BYTES

_MAX_TERM = 2**62  # Leaves room to count on within 64 bits.


def is_well_formed(message: RaftMessage) -> bool:
    """Whether a correct voter could have sent this, as far as the message alone shows."""
    if message.term > _MAX_TERM or message.WhichOneof("body") is None:
        return False
    if not message.HasField("append"):
        return True
    append = message.append
    terms = [append.previous_term, *(entry.term for entry in append.entries), message.term]
    return (
        message.term > ORIGIN.term
        and append.previous_index >= ORIGIN.raft_index
        and all(earlier <= later for earlier, later in pairwise(terms))
        and all(len(entry.command) <= MAX_COMMAND_BYTES for entry in append.entries)
    )


def to_library(message: RaftMessage) -> LibraryMessage:
    match message.WhichOneof("body"):
        case "append":
            append = message.append
            entries = [
                Entry(payload_of(entry.command if entry.HasField("command") else None), index, entry.term)
                for index, entry in enumerate(append.entries, append.previous_index + 1)
            ]
            return heartbeat_to_library(message.term, append.commit_index) | {
                "prevLogIdx": append.previous_index,
                "prevLogTerm": append.previous_term,
                "entries": entries,
            }
        case "append_reply":
            reply = message.append_reply
            # A keepalive acknowledges only the origin. Taken as progress, it would make a new leader resend everything.
            return {
                "type": "next_node_idx",
                "next_node_idx": reply.next_index,
                "success": reply.accepted and reply.next_index > ORIGIN.raft_index + 1,
                "reset": not reply.accepted,
            }
        case "vote_request":
            return {
                "type": "request_vote",
                "term": message.term,
                "last_log_index": message.vote_request.last_index,
                "last_log_term": message.vote_request.last_term,
            }
        case "vote":
            return {"type": "response_vote", "term": message.term}
    raise BrokenInvariant("pysyncobj receives only appends, votes and their answers")


def heartbeat_to_library(term: int, commit_index: int) -> LibraryMessage:
    """With no previous index, pysyncobj notes the leader and its commit index, touches no entry, and does not reply."""
    return {"type": "append_entries", "term": term, "commit_index": commit_index}


def from_library(message: LibraryMessage) -> RaftMessage:
    """The result still lacks its sender and term."""
    match message["type"]:
        case "append_entries":
            append = RaftAppend(
                previous_index=message["prevLogIdx"],
                previous_term=message["prevLogTerm"],
                entries=[RaftEntry(term=entry.term, command=entry.command) for entry in message["entries"]],
                commit_index=message["commit_index"],
            )
            return RaftMessage(append=append)
        case "next_node_idx":
            return append_reply(accepted=message["success"], next_index=message["next_node_idx"])
        case "request_vote":
            request = RaftVoteRequest(last_index=message["last_log_index"], last_term=message["last_log_term"])
            return RaftMessage(vote_request=request)
        case "response_vote":
            return RaftMessage(vote=RaftVote())
    raise BrokenInvariant("pysyncobj sends only appends, votes and their answers")


def append_reply(*, accepted: bool, next_index: int) -> RaftMessage:
    return RaftMessage(append_reply=RaftAppendReply(accepted=accepted, next_index=next_index))
