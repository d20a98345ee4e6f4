import errno
import struct
from pathlib import Path
from random import Random

import pytest
from crc32c import crc32c

from headrace_core.disk import LocalDisk, read_file, replace_file
from headrace_core.errors import BrokenInvariant, CannotStart
from headrace_core.journal import frames
from headrace_core.journal.entry import Entry, payload_of
from headrace_core.journal.frames import Damage, Standing
from metadata_quorum.raft.journal import FILE_NAME, Journal
from metadata_quorum.raft.limits import CACHE_BYTES
from tests.metadata_quorum.raft.cluster import Forgetful
from tests.simulation.disk import SimulatedDisk

DIRECTORY = Path("/data/quorum")
PATH = DIRECTORY / FILE_NAME


@pytest.fixture
def disk():
    return SimulatedDisk()


def open_journal(disk, directory=DIRECTORY):
    return Journal(disk, directory, 1, [1, 2, 3])


def add(journal, *commands):
    for command in commands:
        journal.append(Entry(payload_of(command), journal.last_index + 1, journal.term))


def store(journal, *commands):
    add(journal, *commands)
    journal.write()
    journal.sync()


def commands_of(journal):
    return [entry.command for entry in journal.entries(2, journal.last_index)]


def two_frames(disk):
    """Returns the file's content, and where its last frame starts."""
    journal = open_journal(disk)
    store(journal, b"kept")
    last_frame_at = disk.open(PATH).size()
    store(journal, b"torn", b"too")
    return read_file(disk, PATH), last_frame_at


def flip(content, position):
    return content[:position] + bytes([content[position] ^ 0x10]) + content[position + 1 :]


def test_synced_state_survives_a_power_cut(disk):
    journal = open_journal(disk)
    journal.term, journal.voted_for, journal.standing, journal.commit_index = 4, 0, Standing.VOTING, 3
    store(journal, None, b"", b"command")

    journal = open_journal(disk.after_power_cut(Forgetful()))

    assert (journal.term, journal.voted_for, journal.standing, journal.commit_index) == (4, 0, Standing.VOTING, 3)
    assert commands_of(journal) == [None, b"", b"command"]
    assert not journal.dirty


def test_journal_is_one_file_on_a_real_disk(tmp_path):
    directory = tmp_path / "new" / "quorum"
    store(open_journal(LocalDisk(), directory), b"command")

    assert commands_of(open_journal(LocalDisk(), directory)) == [b"command"]
    assert [path.name for path in directory.iterdir()] == ["raft.journal"]


def test_bytes_are_laid_out_as_version_1_is_documented(disk):
    journal = open_journal(disk)
    journal.term, journal.voted_for, journal.standing = 7, 3, Standing.VOTING
    store(journal, None, b"hi")

    preamble = b"HEADRAFT" + struct.pack("<HiH3i", 1, 1, 3, 1, 2, 3)
    body = struct.pack("<QI", 7, 1) + b"\x01" + struct.pack("<QI", 7, 3) + b"\x00hi"
    header = struct.pack("<QIIQIQQiB", 32, len(body), crc32c(body), 2, 2, 1, 7, 3, 2)
    assert read_file(disk, PATH) == b"".join(
        [preamble, struct.pack("<I", crc32c(preamble)), b"\xf7FRM", struct.pack("<I", crc32c(header)), header, body]
    )


def test_tail_torn_at_any_byte_is_cut_and_writing_goes_on(disk):
    content, last_frame_at = two_frames(disk)
    for size in range(last_frame_at, len(content)):
        for torn in (content[:size], content[:size].ljust(len(content), b"\0"), flip(content, size)):
            replace_file(disk, PATH, torn)
            journal = open_journal(disk)
            assert disk.open(PATH).size() == last_frame_at

            store(journal, b"next")
            assert commands_of(open_journal(disk)) == [b"kept", b"next"]


def test_damage_at_any_byte_before_the_last_frame_stops_the_start_and_changes_nothing(disk):
    content, last_frame_at = two_frames(disk)
    for position in range(last_frame_at):
        replace_file(disk, PATH, flip(content, position))
        with pytest.raises(CannotStart, match=str(PATH)):
            open_journal(disk)
        assert read_file(disk, PATH) == flip(content, position)


def test_damaged_header_of_a_frame_longer_than_the_scan_window_stops_the_start(disk):
    journal = open_journal(disk)
    first_frame_at = disk.open(PATH).size()
    store(journal, *[bytes(700_000)] * 4)
    store(journal, b"later")
    disk.open(PATH).write(first_frame_at, [bytes(8)])

    with pytest.raises(CannotStart, match=f"damaged at byte {first_frame_at}"):
        open_journal(disk)


def test_frame_quoted_in_a_torn_command_is_not_taken_for_a_later_frame(disk):
    content, _ = two_frames(disk)
    store(open_journal(disk), content)
    disk.open(PATH).write(len(content), [bytes(8)])

    assert commands_of(open_journal(disk)) == [b"kept", b"torn", b"too"]


def test_newer_format_is_refused_by_its_version(disk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(frames, "FORMAT_VERSION", 2)
        open_journal(disk)
    with pytest.raises(CannotStart, match="has format version 2"):
        open_journal(disk)


def test_journal_of_another_voter_is_refused(disk):
    open_journal(disk)
    with pytest.raises(CannotStart, match="belongs to voter 1 of"):
        Journal(disk, DIRECTORY, 2, [1, 2, 3])


def test_full_disk_at_the_first_start_is_reported_and_leaves_no_broken_journal(disk):
    disk.full = True
    with pytest.raises(CannotStart, match="No space left"):
        open_journal(disk)

    disk.full = False
    assert commands_of(open_journal(disk)) == []


def test_failed_sync_is_raised(disk):
    journal = open_journal(disk)
    disk.failing_syncs = True
    with pytest.raises(OSError, match=f"Errno {errno.EIO}"):
        store(journal, b"lost")


def test_frame_left_unsynced_by_a_killed_process_is_synced_at_the_start(disk):
    journal = open_journal(disk)
    add(journal, b"cached")
    journal.write()

    open_journal(disk)

    assert commands_of(open_journal(disk.after_power_cut(Forgetful()))) == [b"cached"]


def test_committed_entry_cannot_be_removed(disk):
    journal = open_journal(disk)
    store(journal, b"committed")
    journal.commit_index = 2
    with pytest.raises(BrokenInvariant, match="never removed"):
        journal.truncate(2)


def test_damage_that_appears_after_the_start_is_found_on_reading(disk):
    content, last_frame_at = two_frames(disk)
    journal = open_journal(disk)
    disk.open(PATH).write(0, [flip(content, last_frame_at - 1)])
    with pytest.raises(Damage):
        journal.entry(2)


def test_cache_keeps_recent_entries_and_forgets_old_ones(disk):
    journal = open_journal(disk)
    command = bytes(CACHE_BYTES // 8)
    for _ in range(10):
        add(journal, command)
        journal.write()
    disk.bytes_read = 0

    assert journal.entry(journal.last_index - 4).command == command
    assert disk.bytes_read == 0
    assert journal.entry(2).command == command
    assert disk.bytes_read > len(command)


def test_frame_larger_than_the_cache_is_read_once_while_the_last_entry_is_consulted(disk):
    journal = open_journal(disk)
    store(journal, *[bytes(CACHE_BYTES // 10)] * 11)
    store(journal, None)
    disk.bytes_read = 0

    for index in range(2, journal.last_index):
        assert journal.entry(index).term == journal.last_term

    assert disk.bytes_read < 2 * CACHE_BYTES


@pytest.mark.parametrize("seed", range(10))
def test_journal_matches_a_list_through_truncations_and_power_cuts(disk, seed):
    random = Random(seed)
    journal, expected, durable = open_journal(disk), [], []
    for step in range(200):
        if random.random() < 0.3:
            kept = random.randint(max(0, len(expected) - 6), len(expected))
            journal.truncate(kept + 2)
            del expected[kept:]
        commands = [b"%d.%d" % (step, serial) for serial in range(random.randint(0, 4))]
        add(journal, *commands)
        expected += commands
        if random.random() < 0.1:
            journal.write()
            disk = disk.after_power_cut(random)
            journal = open_journal(disk)
            assert commands_of(journal) in (durable, expected)
            expected, durable = commands_of(journal), commands_of(journal)
        elif journal.dirty and random.random() < 0.7:
            store(journal)
            durable = list(expected)
        assert commands_of(journal) == expected
