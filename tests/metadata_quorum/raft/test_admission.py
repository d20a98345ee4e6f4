"""The rule for a voter with an empty journal."""

import pytest

from headrace_core.generated.raft_pb2 import RaftMessage, RaftSurvey, RaftSurveyReply
from headrace_core.journal.frames import Standing
from metadata_quorum.raft.admission import Admission
from tests.metadata_quorum.raft.cluster import Forgetful, is_acknowledged, simulate


def test_new_quorum_forms_only_when_every_voter_has_reported():
    async def story(cluster):
        first, second, last = cluster.voters
        first.start()
        second.start()
        await cluster.until(lambda: len(cluster.messages("survey", first, last)) > 40)
        assert not cluster.messages("pre_vote_request")

        last.start()
        await cluster.commit(b"formed")
        await cluster.converge()

    simulate(story, started=False)


def test_surveyed_voter_asks_back_before_the_others_can_elect():
    async def story(cluster):
        voter, peer, _ = cluster.voters
        voter.start()
        await cluster.until(lambda: cluster.messages("survey", voter, peer))
        cluster.sent.clear()

        voter.node.receive(RaftMessage(sender_id=peer.id, survey=RaftSurvey()))
        await cluster.until(lambda: cluster.messages("survey_reply", voter, peer))

        assert cluster.messages("survey", voter, peer)

    simulate(story, started=False)


async def one_of_two_holders_loses_its_disk(cluster):
    leader = await cluster.commit(b"formed")
    await cluster.converge()
    wiped, behind = cluster.others(leader)
    cluster.isolate(behind)
    await leader.propose(b"paid")
    leader.kill()
    wiped.wipe()
    wiped.start()
    cluster.heal()
    cluster.sent.clear()

    await cluster.until(lambda: len(cluster.messages("pre_vote_request", behind)) > 40 or behind.leads)
    assert not cluster.messages("vote", wiped)

    leader.start()
    await cluster.commit(b"after")
    await cluster.converge()
    assert wiped.commands == [b"formed", b"paid", b"after"]


def test_voter_with_a_lost_disk_does_not_elect_one_that_lacks_a_commit():
    simulate(one_of_two_holders_loses_its_disk)


def test_without_admission_a_lost_disk_loses_a_committed_command(monkeypatch):
    monkeypatch.setattr(Admission, "advance", lambda self, now: setattr(self._journal, "standing", Standing.VOTING))
    with pytest.raises(AssertionError, match="lacks committed commands"):
        simulate(one_of_two_holders_loses_its_disk)


def test_voter_with_a_lost_disk_votes_again_once_it_has_caught_up():
    async def story(cluster):
        wiped, _ = cluster.others(await cluster.commit(b"before"))
        wiped.wipe()
        wiped.start()
        await cluster.converge()
        leader = await cluster.commit(b"caught up")
        await cluster.converge()

        leader.kill()
        await cluster.commit(b"elected with its vote")
        await cluster.converge()

        assert wiped.commands == [b"before", b"caught up", b"elected with its vote"]

    simulate(story)


def test_restart_in_the_middle_of_catching_up_does_not_restore_the_vote():
    async def story(cluster):
        leader = await cluster.commit(b"before")
        wiped, other = cluster.others(leader)
        term = leader.node.leading_term
        cluster.drops = lambda receiver_id, message: receiver_id == wiped.id and message.HasField("append")
        wiped.wipe()
        wiped.start()
        await cluster.until(lambda: wiped.node._journal.term > term and not wiped.node._journal.dirty)
        wiped.kill()
        wiped.start()
        wiped.cut_power(Forgetful())
        wiped.start()
        leader.kill()
        cluster.sent.clear()

        await cluster.until(lambda: len(cluster.messages("pre_vote_request", other)) > 40 or other.leads)

        assert [message for _, message in cluster.sent if message.sender_id == wiped.id] == []

    simulate(story)


def test_acknowledgement_that_was_lost_with_a_disk_ends_the_leaders_term():
    async def story(cluster):
        leader = await cluster.commit(b"formed")
        wiped, *_ = cluster.others(leader)
        term = leader.node.leading_term
        assert await is_acknowledged(leader.propose(b"acknowledged"))

        wiped.wipe()
        wiped.start()
        await cluster.converge()

        assert (await cluster.leader()).node.leading_term > term

    simulate(story, size=5)


def test_reply_to_an_earlier_survey_is_ignored():
    async def story(cluster):
        voter, *peers = cluster.voters
        voter.start()
        await cluster.until(lambda: cluster.messages("survey"))
        stale = RaftSurveyReply(nonce=cluster.messages("survey")[0].survey.nonce)
        voter.wipe()
        voter.start()

        for peer in peers:
            voter.node.receive(RaftMessage(sender_id=peer.id, survey_reply=stale))
        await cluster.until(lambda: len(cluster.messages("survey")) > 40 or cluster.messages("pre_vote_request"))

        assert not cluster.messages("pre_vote_request")

    simulate(story, started=False)
