"""The quorum's timing and sizes."""

from collections.abc import Iterable

from headrace_core.journal.entry import Entry

HEARTBEAT_S = 0.1
"""Heartbeats are most of what an idle cluster costs: at twice this rate, a leader takes over 5% of a core."""
MIN_ELECTION_TIMEOUT_S = 0.4
MAX_ELECTION_TIMEOUT_S = 0.7
LEADER_FALLBACK_S = 0.7
"""A leader that has heard from no majority for this long steps down."""
LEADER_ALIVE_S = MIN_ELECTION_TIMEOUT_S - HEARTBEAT_S
"""A voter backs no candidacy for this long after an append or a new term. Another may have had one heartbeat less."""
MAX_CANVASS_S = 16 * MIN_ELECTION_TIMEOUT_S
"""The longest round of a pre-vote, and so the longest round trip with which voters can still elect."""
MAX_CLOCK_STEP_S = 2 * HEARTBEAT_S
"""The most that one turn of the pump adds to a voter's clock, however long the event loop was stalled."""
MAX_SYNC_PATIENCE_S = 3.0
"""A voter that waits for its disk keeps its place in the quorum for this long."""

BATCH_BYTES = 1024 * 1024
BATCH_ENTRIES = 2048
"""A batch ends with the entry that reaches either limit. Appends, applies and submissions all go by batches."""
MAX_COMMAND_BYTES = 768 * 1024
"""Below `BATCH_BYTES`, at which pysyncobj would cut an entry into chunks."""
INBOX_BYTES = 8 * 1024 * 1024
CACHE_BYTES = 8 * 1024 * 1024


def take_batch(entries: Iterable[Entry]) -> list[Entry]:
    batch = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += len(entry.payload)
        if size >= BATCH_BYTES or len(batch) == BATCH_ENTRIES:
            break
    return batch
