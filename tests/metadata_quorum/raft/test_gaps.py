"""pysyncobj's gaps that need no guard. Each story also runs with its remedy patched away, when it must go wrong."""

import asyncio
import pickle
from contextlib import suppress

import pytest
from pysyncobj import SyncObjConf, syncobj

from headrace_core.environment import Environment
from headrace_core.errors import BrokenInvariant, CannotStart
from headrace_core.generated.raft_pb2 import RaftMessage, RaftVoteRequest
from headrace_core.journal import frames
from metadata_quorum.raft import MAX_COMMAND_BYTES, RaftNode, journal, library, limits, node
from tests.metadata_quorum.raft.cluster import DIRECTORY, Forgetful, Voter, is_acknowledged, now, simulate
from tests.metadata_quorum.raft.lone_library import LoneLibrary


def restore_library_default(monkeypatch, setting):
    def configure(journal):
        configuration = original(journal)
        setattr(configuration, setting, getattr(SyncObjConf(), setting))
        return configuration

    original = library._configure
    monkeypatch.setattr(library, "_configure", configure)


async def power_fails_everywhere(cluster):
    await cluster.commit(b"paid")
    for voter in cluster.voters:
        voter.cut_power(Forgetful())
        voter.start()
    cluster.leaders.clear()  # A forgotten term would be noticed first, and hide the lost command.

    assert (await cluster.leader()).commands == [b"paid"]


async def power_fails_between_two_candidates(cluster):
    await cluster.commit(b"formed")
    voter, first, second = cluster.voters
    first.kill()
    second.kill()
    request = RaftVoteRequest(last_index=100, last_term=8)
    voter.node.receive(RaftMessage(sender_id=first.id, term=9, vote_request=request))
    await cluster.until(lambda: any(vote.term == 9 for vote in cluster.messages("vote", voter)))
    voter.cut_power(Forgetful())
    voter.start()
    cluster.sent.clear()

    voter.node.receive(RaftMessage(sender_id=second.id, term=9, vote_request=request))
    voter.node.receive(RaftMessage(sender_id=second.id, term=10, vote_request=request))
    await cluster.until(lambda: cluster.messages("vote", voter))

    assert [vote.term for vote in cluster.messages("vote", voter)] == [10], "it voted twice in one term"


@pytest.mark.parametrize("size", [1, 3])
def test_acknowledged_command_survives_a_blackout(size):
    simulate(power_fails_everywhere, size)


def test_without_syncs_a_blackout_loses_an_acknowledged_command(monkeypatch):
    monkeypatch.setattr(journal.Journal, "sync", lambda self: None)
    with pytest.raises(AssertionError, match="lacks committed commands"):
        simulate(power_fails_everywhere)


def test_vote_survives_a_power_cut():
    simulate(power_fails_between_two_candidates)


def test_without_a_synced_vote_a_voter_votes_twice(monkeypatch):
    sync = journal.Journal.sync
    monkeypatch.setattr(journal.Journal, "sync", lambda self: sync(self) if self.term < 9 else None)
    with pytest.raises(AssertionError, match="voted twice"):
        simulate(power_fails_between_two_candidates)


async def stored_command_rots(cluster):
    voter = await cluster.commit(b"pay 100")
    await cluster.commit(b"later")
    voter.kill()
    file = voter.disk.open(DIRECTORY / journal.FILE_NAME)
    file.write(file.read(0, file.size()).index(b"100"), [b"900"])
    voter.start()
    await cluster.converge()


def test_voter_with_a_rotten_command_does_not_start():
    with pytest.raises(CannotStart, match="is damaged at byte"):
        simulate(stored_command_rots, size=1)


def test_without_checksums_a_rotten_command_is_applied(monkeypatch):
    for module in (frames, journal):
        monkeypatch.setattr(module, "crc32c", lambda content: 0)
    with pytest.raises(AssertionError, match="diverged"):
        simulate(stored_command_rots, size=1)


def send_pickled_entry(voter):
    append = {"type": "append_entries", "term": 1, "commit_index": 1, "prevLogIdx": 1, "prevLogTerm": 0}
    voter.library.receive(1, append | {"transmission": "start", "data": pickle.dumps((b"\x00unpickled", 2, 1))})
    voter.library.receive(1, append | {"transmission": "finish", "data": b""})


def test_library_cannot_unpickle_what_a_peer_sent():
    with pytest.raises(BrokenInvariant, match=r"pickle\.loads"):
        send_pickled_entry(LoneLibrary())


def test_without_the_stub_the_library_unpickles_what_a_peer_sent(monkeypatch):
    monkeypatch.setattr(syncobj, "pickle", pickle)
    voter = LoneLibrary()
    send_pickled_entry(voter)
    assert voter.journal.entry(2).command == b"unpickled"


def grow_long_and_old():
    voter = LoneLibrary(peer_ids=[])
    voter.library.tick()
    for _ in range(SyncObjConf().logCompactionMinEntries + 1):
        voter.library.submit(b"kept")
    for days in range(3):
        voter.library.set_clock(days * 86_400)
        voter.library.tick()
    return voter


def test_journal_is_never_compacted():
    voter = grow_long_and_old()
    assert voter.library.applied_index == voter.journal.last_index
    assert voter.journal.entry(3).command == b"kept"


@pytest.mark.parametrize("threshold", ["logCompactionMinEntries", "logCompactionMinTime"])
def test_with_a_compaction_threshold_in_reach_the_library_takes_a_snapshot(threshold, monkeypatch):
    restore_library_default(monkeypatch, threshold)
    with pytest.raises(BrokenInvariant, match=r"pickle\.dump"):
        grow_long_and_old()


async def voter_restarts_with_other_peers(cluster):
    voter = await cluster.commit(b"formed")
    voter.kill()
    return RaftNode(
        voter_id=voter.id,
        voter_ids=[voter.id, 7, 8],
        directory=DIRECTORY,
        environment=Environment(disk=voter.disk),
        applied_index=cluster.history[-1][0],
        send=cluster.carry,
        apply=print,
        on_leadership=print,
    )


def test_voters_cannot_be_changed():
    with pytest.raises(CannotStart, match=r"belongs to voter \d of \[0, 1, 2\]"):
        simulate(voter_restarts_with_other_peers)


def test_without_the_owner_check_a_voter_takes_its_journal_to_another_quorum(monkeypatch):
    monkeypatch.setattr(journal, "_check_owner", lambda *arguments: None)
    assert simulate(voter_restarts_with_other_peers).read(0, 100) == [(3, b"formed")]


async def commands_of_and_over_the_limit_are_proposed(cluster):
    leader = await cluster.leader()
    with suppress(BrokenInvariant):
        await leader.propose(bytes(limits.BATCH_BYTES))
    await asyncio.gather(*(leader.propose(bytes(MAX_COMMAND_BYTES)) for _ in range(3)))
    await cluster.converge()

    assert [len(command) for _, command in cluster.history] == [MAX_COMMAND_BYTES] * 3


def test_largest_commands_replicate_whole_and_a_larger_one_is_refused():
    simulate(commands_of_and_over_the_limit_are_proposed)


def test_without_the_size_limit_the_library_cuts_an_entry_into_chunks(monkeypatch):
    monkeypatch.setattr(node, "MAX_COMMAND_BYTES", 2 * limits.BATCH_BYTES)
    with pytest.raises(BrokenInvariant, match=r"pickle\.dumps"):
        simulate(commands_of_and_over_the_limit_are_proposed)


async def apply_raises(cluster):
    voter = await cluster.leader()
    async with asyncio.timeout(5):
        await is_acknowledged(voter.propose(b"poison"))


@pytest.fixture
def broken_apply(monkeypatch):
    def apply(self, index, command):
        raise BrokenInvariant("the image is consistent")

    monkeypatch.setattr(Voter, "_apply", apply)


@pytest.mark.usefixtures("broken_apply")
def test_exception_in_apply_stops_the_voter():
    with pytest.raises(BrokenInvariant, match="the image is consistent"):
        simulate(apply_raises, size=1)


@pytest.mark.usefixtures("broken_apply")
def test_with_a_pump_that_carries_on_as_the_library_does_a_proposal_hangs(monkeypatch):
    async def forgiving_turn(self, clock):
        with suppress(BrokenInvariant):
            await turn(self, clock)

    turn = RaftNode._turn
    monkeypatch.setattr(RaftNode, "_turn", forgiving_turn)
    with pytest.raises(TimeoutError):
        simulate(apply_raises, size=1)


async def leader_is_cut_off(cluster):
    leader = await cluster.commit(b"formed")
    cluster.isolate(leader)
    cut_at = now()

    assert not await is_acknowledged(leader.propose(b"orphan"))
    assert now() - cut_at < limits.LEADER_FALLBACK_S + limits.HEARTBEAT_S, "it went on leading"
    assert leader.views[-1] == (None, None)


def test_isolated_leader_steps_down_and_fails_its_proposals():
    simulate(leader_is_cut_off)


def test_with_the_default_fallback_an_isolated_leader_goes_on_leading(monkeypatch):
    restore_library_default(monkeypatch, "leaderFallbackTimeout")
    with pytest.raises(AssertionError, match="went on leading"):
        simulate(leader_is_cut_off)


async def leader_dies_before_it_announces_a_commit(cluster):
    leader = await cluster.commit(b"first")
    known_index = cluster.history[-1][0]
    cluster.drops = lambda _, message: message.append.commit_index > known_index
    await leader.propose(b"second")
    leader.kill()
    cluster.heal()

    assert (await cluster.leader()).commands == [b"first", b"second"]


def test_new_leader_applies_all_earlier_commands_before_it_leads():
    simulate(leader_dies_before_it_announces_a_commit)


def test_without_the_barrier_a_new_leader_decides_on_stale_state(monkeypatch):
    publish = RaftNode._publish
    monkeypatch.setattr(RaftNode, "_publish", lambda self, leader, _: publish(self, leader, self._replica.term_led))
    with pytest.raises(AssertionError, match="lacks committed commands"):
        simulate(leader_dies_before_it_announces_a_commit)
