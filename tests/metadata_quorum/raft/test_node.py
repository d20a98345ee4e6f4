"""What a `RaftNode` promises to the code that owns it."""

import asyncio

import pytest

from headrace_core.environment import Environment
from headrace_core.errors import CannotStart
from headrace_core.generated.raft_pb2 import RaftAppend, RaftAppendReply, RaftEntry, RaftMessage, RaftSurvey
from metadata_quorum.raft import NotLeader, RaftNode, limits
from metadata_quorum.raft.limits import INBOX_BYTES, MAX_SYNC_PATIENCE_S
from tests.metadata_quorum.raft.cluster import is_acknowledged, now, simulate


def sole_voter(directory, **overrides):
    arguments = {"voter_id": 1, "voter_ids": [1], "applied_index": 0, "send": print, "apply": print}
    arguments |= {"on_leadership": print} | overrides
    return RaftNode(directory=directory, environment=Environment(), **arguments)


class Syncs:
    """Every sync is quick, except for the next ones in `slow_s`."""

    def __init__(self):
        self.slow_s = []

    def __call__(self):
        return self.slow_s.pop(0) if self.slow_s else 0.0005


async def test_sole_voter_commits_on_a_real_disk_and_replays_after_a_restart(tmp_path):
    applied = []
    for command in (b"first life", b"second life"):
        leading = asyncio.Event()
        node = sole_voter(tmp_path, apply=lambda _, command: applied.append(command), on_leadership=leading.set)
        async with asyncio.TaskGroup() as tasks:
            pump = tasks.create_task(node.run())
            await leading.wait()
            await node.propose(node.leading_term, command)
            pump.cancel()

    assert applied == [b"first life", b"first life", b"second life"]


@pytest.mark.parametrize("voter_ids", [[], [2, 3], [1, 1, 2], [-1, 1, 2]])
def test_impossible_voters_are_refused(voter_ids, tmp_path):
    with pytest.raises(CannotStart, match="must be distinct"):
        sole_voter(tmp_path, voter_ids=voter_ids)


def test_checkpoint_ahead_of_the_journal_is_refused(tmp_path):
    with pytest.raises(CannotStart, match="covers Raft index 9"):
        sole_voter(tmp_path, applied_index=9)


def test_sole_voter_leads_after_one_sync():
    async def story(cluster):
        await cluster.leader()
        assert now() < 0.01

    simulate(story, size=1)


def test_commit_waits_for_no_timer_on_any_voter():
    async def story(cluster):
        leader = await cluster.commit(b"warm")
        started_at = now()
        await leader.propose(b"quick")
        await cluster.converge()
        assert now() - started_at < 0.01

    simulate(story)


@pytest.mark.parametrize("seed", range(5))
def test_dead_leader_is_replaced_within_a_second_and_followers_name_its_successor(seed):
    async def story(cluster):
        (await cluster.commit(b"before")).kill()
        killed_at = now()
        leader = await cluster.commit(b"after")

        assert now() - killed_at < 1
        assert {voter.node.leader_id for voter in cluster.voters if voter.node} == {leader.id}

    simulate(story, seed=seed)


def test_commands_commit_in_the_order_proposed_even_if_cancelled():
    async def story(cluster):
        leader = await cluster.leader()
        commands = [b"%d" % serial for serial in range(3000)]
        outcomes = [leader.propose(command) for command in commands]
        outcomes[0].cancel()
        await outcomes[-1]
        assert leader.commands == commands

    simulate(story)


def test_decision_of_an_earlier_term_is_refused_by_the_same_leader():
    async def story(cluster):
        leader = await cluster.commit(b"formed")
        earlier_term = leader.node.leading_term
        await cluster.converge()
        await cluster.elect(cluster.others(leader)[0])
        await cluster.elect(leader)

        with pytest.raises(NotLeader):
            await leader.node.propose(earlier_term, b"stale")
        await leader.propose(b"fresh")
        assert leader.commands == [b"formed", b"fresh"]

    simulate(story)


def test_stopping_fails_the_proposals_in_flight():
    async def story(cluster):
        leader = await cluster.leader()
        outcome = leader.propose(b"unfinished")
        leader.kill()
        with pytest.raises(NotLeader):
            await outcome

    simulate(story)


def test_restart_applies_only_what_follows_the_checkpoint_and_reads_everything():
    async def story(cluster):
        for command in (b"aaaa", b"bbbb", b"cccc"):
            voter = await cluster.commit(command)
        voter.kill()
        voter.start(checkpointed=2)
        await cluster.commit(b"dddd")

        assert voter.applied == [(3, b"aaaa"), (4, b"bbbb"), (5, b"cccc"), (7, b"dddd")]
        assert voter.node.read(0, max_bytes=8) == voter.applied[:2]
        assert voter.node.read(6, max_bytes=1) == [(7, b"dddd")]
        assert voter.node.read(8, max_bytes=100) == []

    simulate(story, size=1)


def test_a_voter_with_a_full_disk_stands_aside_and_returns():
    async def story(cluster):
        leader = await cluster.leader()
        leader.disk.full = True

        assert not await is_acknowledged(leader.propose(b"unwritten"))
        assert await is_acknowledged((await cluster.leader()).propose(b"meanwhile"))
        assert not any(b"unwritten" in message.SerializeToString() for _, message in cluster.sent)

        leader.disk.full = False
        await asyncio.sleep(2)
        assert leader.commands == [b"meanwhile"]

    simulate(story)


def test_a_failed_sync_stops_the_voter_before_anything_leaves_it():
    clusters = []

    async def story(cluster):
        leader = await cluster.leader()
        clusters.append(cluster)
        leader.disk.failing_syncs = True
        await is_acknowledged(leader.propose(b"unsynced"))

    with pytest.raises(OSError, match="Input/output"):
        simulate(story)
    assert clusters[0].history == []
    assert not any(b"unsynced" in message.SerializeToString() for _, message in clusters[0].sent)


def test_syncs_slower_than_the_election_timeout_cause_no_election():
    syncs = Syncs()

    async def story(cluster):
        leader = await cluster.commit(b"formed")
        term = leader.node.leading_term
        syncs.slow_s = [1.5] * 3
        await leader.propose(b"slow")
        assert max(cluster.leaders) == leader.node.leading_term == term

    simulate(story, sync_s=syncs)


def test_leader_with_a_hung_disk_stops_leading_and_later_follows():
    syncs = Syncs()

    async def story(cluster):
        hung = await cluster.commit(b"formed")
        await cluster.converge()
        syncs.slow_s = [MAX_SYNC_PATIENCE_S + 3]
        outcome = hung.propose(b"stuck")

        leader = await cluster.leader(among=cluster.others(hung))
        assert not hung.leads
        assert isinstance(outcome.exception(), NotLeader)
        told = len(hung.views)

        await leader.propose(b"successor")
        await cluster.converge()
        assert hung.views[told:] == [(leader.id, None)]

    simulate(story, sync_s=syncs)


def test_sole_voter_outwaits_a_hung_disk():
    syncs = Syncs()

    async def story(cluster):
        voter = await cluster.leader()
        syncs.slow_s = [MAX_SYNC_PATIENCE_S + 3]
        assert await is_acknowledged(voter.propose(b"late"))

    simulate(story, size=1, sync_s=syncs)


def test_new_leader_with_slow_disks_does_not_resend_the_journal():
    syncs = Syncs()

    async def story(cluster):
        leader = await cluster.commit(b"old")
        await cluster.converge()
        leader.kill()
        cluster.sent.clear()
        syncs.slow_s = [0.12] * 10
        await cluster.commit(b"new")

        assert not any(b"old" in message.SerializeToString() for message in cluster.messages("append"))

    simulate(story, sync_s=syncs)


def test_backlog_goes_to_a_silent_follower_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ENTRIES", 8)

    async def story(cluster):
        leader = await cluster.commit(b"formed")
        silent, _ = cluster.others(leader)
        cluster.isolate(silent)
        cluster.sent.clear()
        await asyncio.gather(*(leader.propose(b"backlog") for _ in range(200)))

        assert sum(len(message.append.entries) for message in cluster.messages("append", receiver=silent)) <= 24

    simulate(story)


def test_messages_beyond_the_inbox_are_dropped():
    async def story(cluster):
        voter, peer, _ = cluster.voters
        voter.start()
        for _ in range(INBOX_BYTES // 1024 + 1000):
            voter.node.receive(RaftMessage(sender_id=peer.id, survey=RaftSurvey()))
        await cluster.until(lambda: cluster.messages("survey_reply"))
        assert len(cluster.messages("survey_reply")) <= INBOX_BYTES // 1024

    simulate(story, started=False)


def test_nonsense_from_a_peer_or_a_stranger_changes_nothing():
    async def story(cluster):
        leader = await cluster.commit(b"before")
        await cluster.converge()
        term, (follower, other) = leader.node.leading_term, cluster.others(leader)
        contradiction = RaftAppend(previous_index=2, previous_term=term, entries=[RaftEntry(term=term + 1)])
        for message in [
            RaftMessage(sender_id=9, term=term + 1, append=RaftAppend(previous_index=1)),
            RaftMessage(sender_id=leader.id, term=term + 1),
            RaftMessage(sender_id=leader.id, term=2**64 - 1, append=RaftAppend(previous_index=1)),
            RaftMessage(sender_id=leader.id, term=term, append=RaftAppend(previous_index=0)),
            RaftMessage(sender_id=leader.id, term=term, append=RaftAppend(previous_index=2**64 - 1)),
            RaftMessage(sender_id=leader.id, term=term, append=contradiction),
            RaftMessage(sender_id=other.id, term=term, append=RaftAppend(previous_index=1)),
        ]:
            follower.node.receive(message)
        for accepted, next_index in [(True, 2**63), (False, 2**63), (False, 0), (False, 1)]:
            reply = RaftAppendReply(accepted=accepted, next_index=next_index)
            leader.node.receive(RaftMessage(sender_id=follower.id, term=term, append_reply=reply))

        await leader.propose(b"after")
        await cluster.converge()

        assert follower.commands == [b"before", b"after"]
        assert (follower.node.leader_id, leader.node.leading_term) == (leader.id, term)

    simulate(story)
