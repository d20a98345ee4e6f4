"""Each private hook into pysyncobj. An upgrade that moves one, or changes its meaning, fails here by name."""

import inspect
import re
import socket
from importlib.metadata import version
from random import Random

import pytest
from pysyncobj import SyncObj, serializer, syncobj, tcp_connection

from headrace_core.errors import BrokenInvariant
from metadata_quorum.raft import library
from tests.metadata_quorum.raft.lone_library import LoneLibrary

APPENDS = [(1, "append_entries"), (2, "append_entries")]
VOTE_REQUESTS = [(1, "request_vote"), (2, "request_vote")]


def test_installed_version_is_the_one_whose_gaps_are_known():
    assert version("pysyncobj") == "0.3.17"


@pytest.mark.parametrize("name", sorted(set(re.findall(r"_SyncObj(__\w+)", inspect.getsource(library)))))
def test_library_uses_each_private_member_that_the_adapter_names(name):
    assert re.search(rf"self\.{name}\b", inspect.getsource(SyncObj))


@pytest.mark.parametrize("module", [syncobj, serializer, tcp_connection], ids=lambda module: module.__name__)
def test_stub_replaces_the_only_pickle_that_a_module_imports(module):
    assert re.findall(r"^ *(?:import|from) .*ickle.*", inspect.getsource(module), re.MULTILINE) == [
        "import pysyncobj.pickle as pickle"
    ]
    with pytest.raises(BrokenInvariant):
        module.pickle.loads(b"")


def test_term_vote_entries_and_commit_index_go_to_our_journal():
    voter = LoneLibrary().win_election()
    voter.library.receive(1, {"type": "next_node_idx", "next_node_idx": 3, "success": True, "reset": False})
    voter.tick(1.0)

    journal = voter.journal
    assert (journal.term, journal.voted_for, journal.last_index, journal.commit_index) == (1, 0, 2, 2)


def test_term_and_vote_come_from_our_journal():
    journal = LoneLibrary().journal
    journal.term, journal.voted_for = 5, 2
    voter = LoneLibrary(journal=journal)

    for term in (4, 5, 6):
        voter.library.receive(1, {"type": "request_vote", "term": term, "last_log_term": 1, "last_log_index": 9})

    assert voter.sent == [(1, {"type": "response_vote", "term": 6})]


def test_conflicting_entries_are_removed_from_our_journal():
    voter = LoneLibrary().win_election()
    voter.library.submit(b"orphan")

    append = {"type": "append_entries", "term": 2, "commit_index": 1, "prevLogIdx": 1, "prevLogTerm": 0}
    voter.library.receive(2, append | {"entries": [(b"\x00successor", 2, 2)]})

    assert (voter.journal.last_index, voter.journal.entry(2).command) == (2, b"successor")


def test_election_timeout_comes_from_our_dice():
    assert LoneLibrary(seed=7).library.deadline == Random(7).uniform(0.4, 0.7)


def test_election_starts_when_our_clock_passes_the_deadline():
    voter = LoneLibrary()
    deadline = voter.library.deadline

    assert voter.tick(deadline - 0.001) == []
    assert voter.tick(deadline + 0.001) == VOTE_REQUESTS


def test_election_waits_for_permission_to_stand():
    voter = LoneLibrary()
    voter.may_stand = False
    assert (voter.tick(1.0), voter.journal.term) == ([], 0)

    voter.may_stand = True
    assert (voter.tick(1.0), voter.journal.term) == (VOTE_REQUESTS, 1)


def test_sole_voter_leads_on_its_first_tick():
    voter = LoneLibrary(peer_ids=[])
    assert (voter.library.leads, voter.library.leader_id) == (False, None)

    voter.tick(0.0)

    assert (voter.library.leads, voter.library.leader_id) == (True, 0)


def test_submitted_command_is_in_the_journal_before_the_next_tick():
    voter = LoneLibrary().win_election()
    voter.library.submit(b"now")
    assert voter.journal.entry(3).command == b"now"


@pytest.mark.parametrize("command", [b"", b"\x01", b"\x02members", b"\x03version"])
def test_library_passes_over_a_command_without_interpreting_it(command):
    voter = LoneLibrary(peer_ids=[])
    voter.tick(0.0)
    voter.library.submit(command)
    voter.tick(0.0)

    assert (voter.library.applied_index, voter.journal.entry(3).command) == (3, command)


def test_applying_resumes_after_the_checkpoint():
    earlier = LoneLibrary(peer_ids=[])
    earlier.tick(0.0)
    assert LoneLibrary(peer_ids=[], journal=earlier.journal, applied_index=2).library.applied_index == 2


def test_hastened_appends_leave_before_the_heartbeat_is_due():
    voter = LoneLibrary().win_election()
    assert voter.library.deadline == pytest.approx(1.1)
    assert voter.tick(1.01) == []

    voter.library.hasten_appends()

    assert voter.tick(1.01) == APPENDS


def test_paused_peer_gets_no_appends_until_it_is_resumed():
    voter = LoneLibrary().win_election()
    voter.library.pause(1)
    assert voter.tick(1.15) == [(2, "append_entries")]

    voter.library.resume(1)
    assert voter.tick(1.3) == APPENDS


def test_adopting_a_term_deposes_a_leader_and_casts_no_vote():
    voter = LoneLibrary().win_election()
    voter.sent.clear()

    voter.library.adopt_term(1, 7)

    assert (voter.library.leads, voter.journal.term, voter.journal.voted_for, voter.sent) == (False, 7, None, [])


def test_library_refuses_to_change_its_members():
    with pytest.raises(Exception, match="dynamicMembershipChange is disabled"):
        LoneLibrary().library._raft.addNodeToCluster("127.0.0.1:1")


def test_the_standard_library_works_as_before_the_import():
    assert socket.inet_ntop(socket.AF_INET, bytes([127, 0, 0, 1])) == "127.0.0.1"
