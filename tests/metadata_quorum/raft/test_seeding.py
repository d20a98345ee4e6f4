"""Journals that were seeded from a backup."""

import pytest

from metadata_quorum.raft import committed_commands, seed_journal
from tests.metadata_quorum.raft.cluster import DIRECTORY, simulate

SEED = [b"%d" % number for number in range(2100)]  # More than a batch.


def seed(cluster, voter, commands):
    seed_journal(voter.disk, DIRECTORY, voter.id, range(len(cluster.voters)), commands)
    voter.start()


@pytest.mark.parametrize("size", [1, 3])
def test_voters_with_one_seed_commit_it(size):
    async def story(cluster):
        for voter in cluster.voters:
            seed(cluster, voter, SEED)
        leader = await cluster.commit(b"after")
        await cluster.converge()
        assert all(voter.commands == [*SEED, b"after"] for voter in cluster.voters)
        stored = list(committed_commands(leader.disk.after_kill(), DIRECTORY))
        assert stored == ([*SEED, b"after"] if size == 1 else SEED)  # Its last write did not know of the last commit.

    simulate(story, size, started=False)


@pytest.mark.parametrize("other_seed", [[], [b"another"]])
def test_no_quorum_forms_until_all_have_the_same_seed(other_seed, caplog):
    async def story(cluster):
        first, *others = cluster.voters
        seed(cluster, first, [b"restored"])
        for voter in others:
            seed(cluster, voter, other_seed)
        await cluster.until(lambda: len(cluster.messages("survey", first, others[0])) > 40)
        assert not cluster.messages("pre_vote_request")

        for voter in others:
            voter.wipe()
        for voter in others:
            seed(cluster, voter, [b"restored"])
        assert (await cluster.commit(b"after")).commands == [b"restored", b"after"]

    simulate(story, started=False)
    assert "No quorum can form until voters [1, 2] and this one are restored from one backup" in caplog.text


def test_a_voter_that_is_seeded_beside_a_quorum_takes_the_quorum_s_journal():
    async def story(cluster):
        for voter in cluster.voters:
            seed(cluster, voter, [b"restored"])
        mistaken = cluster.others(await cluster.commit(b"after"))[0]
        mistaken.wipe()

        seed(cluster, mistaken, [b"another"])

        await cluster.converge()
        assert mistaken.commands == [b"restored", b"after"]

    simulate(story, started=False)
