"""A replicated journal of opaque commands: pysyncobj, with what it needs to be safe. See `docs/raft.md`.

`node` does the I/O and `replica` holds the rules. Only `library` imports pysyncobj, and nothing outside this package
sees more than the names below.
"""

from metadata_quorum.raft.limits import MAX_COMMAND_BYTES
from metadata_quorum.raft.node import RaftNode
from metadata_quorum.raft.offline import committed_commands, seed_journal
from metadata_quorum.raft.proposals import NotLeader

__all__ = ["MAX_COMMAND_BYTES", "NotLeader", "RaftNode", "committed_commands", "seed_journal"]
