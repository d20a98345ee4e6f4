"""Guards A to E. Each story runs twice: as the product is, and with its guard patched away, when it must go wrong."""

import asyncio

import pytest

from headrace_core.errors import BrokenInvariant
from headrace_core.generated.raft_pb2 import RaftAppend, RaftMessage, RaftPreVote
from metadata_quorum.raft import guards, limits, messages
from metadata_quorum.raft.limits import LEADER_ALIVE_S
from metadata_quorum.raft.pre_vote import PreVote
from tests.metadata_quorum.raft.cluster import Weather, is_acknowledged, now, simulate


async def stale_append_arrives_after_a_commit(cluster):
    leader = await cluster.leader()
    witness, outsider = cluster.others(leader)
    cluster.isolate(outsider)
    await leader.propose(b"first")
    stale = [message for message in cluster.messages("append", leader, witness) if message.append.entries][-1]
    known_index = cluster.history[-1][0]
    cluster.drops = lambda _, message: message.append.commit_index > known_index
    await leader.propose(b"second")
    leader.kill()

    witness.node.receive(stale)
    cluster.heal()

    assert (await cluster.leader()).commands == [b"first", b"second"]


def test_stale_append_leaves_acknowledged_entries_in_place():
    simulate(stale_append_arrives_after_a_commit)


def test_without_guard_a_a_stale_append_truncates_committed_entries(monkeypatch):
    monkeypatch.setattr(guards, "strip_held_entries", lambda append, journal: None)
    with pytest.raises(BrokenInvariant, match="a committed entry is never removed"):
        simulate(stale_append_arrives_after_a_commit)


async def heartbeat_reaches_a_divergent_follower(cluster):
    deposed = await cluster.commit(b"shared")
    shared_index, shared_term = cluster.history[-1][0], deposed.node.leading_term
    cluster.isolate(deposed)
    assert not await is_acknowledged(deposed.propose(b"orphan"))
    leader = await cluster.commit(b"successor")

    heartbeat = RaftAppend(previous_index=shared_index, previous_term=shared_term, commit_index=cluster.history[-1][0])
    deposed.node.receive(RaftMessage(sender_id=leader.id, term=leader.node.leading_term, append=heartbeat))
    await cluster.until(lambda: deposed.node.leader_id == leader.id)

    assert deposed.commands == [b"shared"]


def test_heartbeat_commits_nothing_past_the_matched_entry():
    simulate(heartbeat_reaches_a_divergent_follower)


def test_without_the_cap_of_guard_a_a_heartbeat_commits_an_orphan(monkeypatch):
    def pass_on_uncapped(append, journal):
        news = strip_held_entries(append, journal)
        if news is not None and not news.entries:
            announced.append(news.commit_index)
        return news

    announced = []
    strip_held_entries, heartbeat = guards.strip_held_entries, messages.heartbeat_to_library
    monkeypatch.setattr(guards, "strip_held_entries", pass_on_uncapped)
    monkeypatch.setattr(
        messages, "heartbeat_to_library", lambda term, index: heartbeat(term, announced.pop() if announced else index)
    )
    with pytest.raises(AssertionError, match="diverged"):
        simulate(heartbeat_reaches_a_divergent_follower)


async def acknowledgement_arrives_two_terms_late(cluster):
    leader = await cluster.commit(b"shared")
    late, loyal, *_ = cluster.others(leader)
    cluster.isolate(leader, late)
    assert not await is_acknowledged(*(leader.propose(b"orphan") for _ in range(10)))
    stale = cluster.messages("append_reply", late, leader)[-1]
    await cluster.leader(among=cluster.others(leader, late))
    cluster.heal()
    await cluster.commit(b"successor")
    await cluster.converge()
    await cluster.elect(leader)

    cluster.isolate(leader, loyal)
    outcomes = [leader.propose(b"minority") for _ in range(10)]
    for padding in outcomes[1:]:  # These only make the journal reach the index of the stale acknowledgement.
        padding.cancel()
    await cluster.until(
        lambda: cluster.messages("append_reply", loyal)[-1].append_reply.next_index > stale.append_reply.next_index
    )
    leader.node.receive(stale)

    assert not await is_acknowledged(outcomes[0]), "two voters of five committed"


def test_acknowledgement_of_an_earlier_term_does_not_count():
    simulate(acknowledgement_arrives_two_terms_late, size=5)


def test_without_guard_b_a_minority_commits(monkeypatch):
    monkeypatch.setattr(guards, "is_of_this_term", lambda reply, journal: True)
    with pytest.raises(AssertionError, match="two voters of five committed"):
        simulate(acknowledgement_arrives_two_terms_late, size=5)


async def one_vote_arrives_twice(cluster):
    candidate, supporter, *_ = cluster.voters
    cluster.weather = Weather(repetition=1.0)
    cluster.drops = lambda receiver_id, message: (
        (message.HasField("pre_vote_request") and message.sender_id != candidate.id)
        or (message.HasField("vote_request") and receiver_id != supporter.id)
    )

    await cluster.until(lambda: cluster.leaders or len(cluster.messages("vote", supporter)) >= 3)

    assert not cluster.leaders, "two voters of five elected"


def test_repeated_vote_counts_once():
    simulate(one_vote_arrives_twice, size=5)


def test_without_guard_c_a_minority_elects(monkeypatch):
    monkeypatch.setattr(guards.Ballots, "is_first", lambda self, vote: True)
    with pytest.raises(AssertionError, match="two voters of five elected"):
        simulate(one_vote_arrives_twice, size=5)


async def divergent_follower_returns_to_a_large_backlog(cluster):
    deposed = await cluster.commit(b"shared")
    cluster.isolate(deposed)
    assert not await is_acknowledged(*(deposed.propose(b"orphan") for _ in range(100)))
    leader = await cluster.leader()
    await asyncio.gather(*(leader.propose(b"backlog") for _ in range(200)))

    cluster.heal()
    await cluster.converge()

    replies = cluster.messages("append_reply", deposed)
    assert sum(not reply.append_reply.accepted for reply in replies) <= 3, "the repair crawled"


def test_divergent_follower_is_repaired_after_a_few_rejections(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ENTRIES", 8)
    simulate(divergent_follower_returns_to_a_large_backlog)


def test_without_guard_d_a_repair_steps_back_one_entry_at_a_time(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ENTRIES", 8)
    monkeypatch.setattr(guards, "resend_index", lambda proposed_index, journal: proposed_index)
    with pytest.raises(AssertionError, match="the repair crawled"):
        simulate(divergent_follower_returns_to_a_large_backlog)


async def follower_loses_touch_and_returns(cluster, *, still_heard):
    leader = await cluster.commit(b"before")
    await cluster.converge()
    term, (follower, _) = leader.node.leading_term, cluster.others(leader)
    cluster.sent.clear()
    if still_heard:
        cluster.cut_links = {(leader.id, follower.id)}
    else:
        cluster.isolate(follower)
    await cluster.until(
        lambda: cluster.messages("vote_request", follower) or len(cluster.messages("pre_vote_request", follower)) > 40
    )

    cluster.heal()
    await cluster.commit(b"after")
    await cluster.converge()

    assert leader.node.leading_term == term, "a healthy leader was deposed"


@pytest.mark.parametrize("still_heard", [False, True])
def test_returning_follower_leaves_the_leader_in_place(still_heard):
    simulate(lambda cluster: follower_loses_touch_and_returns(cluster, still_heard=still_heard))


@pytest.mark.parametrize("still_heard", [False, True])
def test_without_guard_e_a_returning_follower_deposes_the_leader(still_heard, monkeypatch):
    monkeypatch.setattr(PreVote, "canvass", lambda self, now: True)
    with pytest.raises(AssertionError, match="a healthy leader was deposed"):
        simulate(lambda cluster: follower_loses_touch_and_returns(cluster, still_heard=still_heard))


def test_voter_that_learns_of_a_new_term_gives_its_election_time():
    async def story(cluster):
        leader = await cluster.commit(b"formed")
        term, (voter, peer) = leader.node.leading_term, cluster.others(leader)
        cluster.isolate(voter)
        cluster.sent.clear()
        await cluster.until(lambda: cluster.messages("pre_vote_request", voter))
        support = RaftPreVote(nonce=cluster.messages("pre_vote_request", voter)[-1].pre_vote_request.nonce)
        cluster.sent.clear()

        voter.node.receive(RaftMessage(sender_id=peer.id, term=term + 1, pre_vote=support))
        learned_at = now()
        await cluster.until(lambda: any(message.sender_id == voter.id for _, message in cluster.sent))

        assert now() - learned_at >= LEADER_ALIVE_S
        assert not cluster.messages("vote_request", voter)

    simulate(story)
