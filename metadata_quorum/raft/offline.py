"""Reads and seeds the journal of a voter that is not running. Both block."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from headrace_core.disk import Disk
from headrace_core.errors import CannotStart
from headrace_core.journal import frames
from headrace_core.journal.entry import ORIGIN, Entry, payload_of
from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.limits import take_batch


def seed_journal(
    disk: Disk, directory: Path, voter_id: int, voter_ids: Sequence[int], commands: Iterable[bytes]
) -> None:
    """Makes a new journal that holds `commands`, uncommitted and of term 0. `admission` says what becomes of them."""
    journal = Journal(disk, directory, voter_id, voter_ids)
    numbered = enumerate(commands, ORIGIN.raft_index + 1)
    entries = (Entry(payload_of(command), index, ORIGIN.term) for index, command in numbered)
    while batch := take_batch(entries):
        for entry in batch:
            journal.append(entry)
        journal.write()
    journal.sync()


def committed_commands(disk: Disk, directory: Path) -> Iterator[bytes]:
    """Those that the voter knew to be committed at its last write. A sole voter commits all that it has written."""
    path = directory / frames.FILE_NAME
    if not disk.exists(path):
        raise CannotStart(f"There is no Raft journal in {directory}.")
    try:
        voter_id, voter_ids = frames.read_preamble(disk.open(path))
    except frames.Damage as damage:
        raise CannotStart(f"The Raft journal {path} {damage}.") from None
    journal = Journal(disk, directory, voter_id, voter_ids)
    last_index = journal.last_index if len(voter_ids) == 1 else journal.commit_index
    return (entry.command for entry in journal.entries(ORIGIN.raft_index, last_index) if entry.command is not None)
